"""Temporary files that hold what had to be unpacked."""

import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.util import Finalize
from pathlib import Path
from typing import IO, Self

from gpushape.errors import InputError
from gpushape.io.limits import MAX_ARCHIVE_BYTES, check_limit

_BLOCK = 1 << 20


@dataclass(frozen=True)
class Copy:
    """A file that other processes can open until its maker lets go of it."""

    path: str
    identity: tuple[int, ...]

    @classmethod
    def of(cls, content: IO[bytes]) -> Self:
        """On Linux it has no name in any folder, so not even a kill can leave it behind."""
        descriptor, name = tempfile.mkstemp(prefix="gpushape-")
        path = f"/proc/{os.getpid()}/fd/{descriptor}"
        if _identity(path) == _identity(name):
            Path(name).unlink()
        else:
            path = name
        try:
            with open(descriptor, "wb", closefd=False) as file:
                unpack(content, file)
        except BaseException:
            _delete(descriptor, name)
            raise
        Finalize(copy := cls(path, _identity(path)), _delete, [descriptor, name], exitpriority=0)
        return copy

    def exists(self) -> bool:
        """Later, or on another machine, its path may lead to something else."""
        return _identity(self.path) == self.identity


def unpack(content: IO[bytes], file: IO[bytes]) -> None:
    """Appends to a temporary file, which may take half the room that there was for it."""
    folder = tempfile.gettempdir()
    room = (shutil.disk_usage(folder).free + file.tell()) // 2
    while file.write(content.read(_BLOCK)):
        check_limit(file.tell(), MAX_ARCHIVE_BYTES, "bytes unpacked")
        if file.tell() > room:
            raise InputError(
                f"unpacked, it takes over half the room in {folder}; "
                "unpack it yourself, or set TMPDIR to a folder on a larger disk"
            )


def _identity(path: str) -> tuple[int, ...]:
    with suppress(OSError):
        status = Path(path).stat()
        return status.st_dev, status.st_ino, status.st_mtime_ns
    return ()


def _delete(descriptor: int, name: str) -> None:
    os.close(descriptor)
    Path(name).unlink(missing_ok=True)
