"""Gzipped text, which may lie in a folder or in an archive. It is unpacked as it is read."""

import gzip
from typing import IO, cast

from gpushape.io.limits import MAX_MEMBER_BYTES, check_limit


def is_gzipped(location: str) -> bool:
    return location.lower().endswith((".gz", ".svgz"))


def unpacking(packed: IO[bytes]) -> IO[bytes]:
    file = gzip.GzipFile(fileobj=packed, mode="rb")
    file.myfileobj = packed  # type: ignore[assignment]  # so that closing one closes both
    return cast(IO[bytes], file)


def unpacked_size(file: IO[bytes]) -> int:
    """Counted, since the size that the file states wraps around, and need not be true."""
    while file.read(1 << 20):
        check_limit(file.tell(), MAX_MEMBER_BYTES, "bytes unpacked")
    return file.tell()
