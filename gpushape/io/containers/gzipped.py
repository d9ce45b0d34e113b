"""Gzipped text, which may lie in a folder or in an archive. It is unpacked as it is read."""

import gzip
import io
import os
from typing import IO, Any

from gpushape.io.limits import MAX_MEMBER_BYTES, check_limit


def is_gzipped(location: str) -> bool:
    return location.lower().endswith((".gz", ".svgz"))


def unpacking(packed: IO[bytes], limit: int | None) -> IO[bytes]:
    """Reading past `limit` bytes, or else past that of an archive's member, is an error."""
    return io.BufferedReader(_Counted(packed, limit))


class _Counted(io.RawIOBase):
    """The size that a file states wraps around and need not be true, so it is only a hint."""

    def __init__(self, packed: IO[bytes], limit: int | None) -> None:
        self._packed, self._limit = packed, limit or MAX_MEMBER_BYTES
        self._file = gzip.GzipFile(fileobj=packed, mode="rb")
        self._in_doubt = limit is not None and _stated_size(packed) > limit

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._in_doubt:  # unpacking alone finds out far sooner than parsing would
            check_limit(self._file.seek(self._limit + 1), self._limit, "bytes unpacked")
            self._in_doubt = False
            self._file.seek(0)
        count = self._file.readinto1(buffer)
        check_limit(self._file.tell(), self._limit, "bytes unpacked")
        return count

    def close(self) -> None:
        self._packed.close()
        super().close()


def _stated_size(packed: IO[bytes]) -> int:
    packed.seek(max(packed.seek(0, os.SEEK_END) - 4, 0))
    size = int.from_bytes(packed.read(4), "little")
    packed.seek(0)
    return size
