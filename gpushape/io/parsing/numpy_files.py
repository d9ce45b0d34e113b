"""The arrays of a .npy or .npz file. Large ones are mapped, so that they take no memory."""

import math
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from gpushape.errors import InputError
from gpushape.io.containers.copies import unpack
from gpushape.io.entries import Entry
from gpushape.io.limits import MAX_MEMBER_BYTES, check_limit

_HELD_BYTES = 256 << 20  # unpacked; more goes through a temporary file


def arrays_in(entry: Entry) -> dict[str, np.ndarray]:
    """By name; a .npy file's has the name ""."""
    with entry.open() as file, _faults():
        if (magic := file.read(2)) not in (b"\x93N", b"PK"):
            raise InputError("it is not a NumPy file")
        file.seek(0)
        if magic != b"PK" and entry.is_plain_file:
            return {"": np.asarray(np.load(entry.path, "r"))}
        return _loaded([("", file)], entry.size) if magic != b"PK" else _zipped(file)


def _zipped(file: IO[bytes]) -> dict[str, np.ndarray]:
    with ZipFile(file) as archive:
        members = [info for info in archive.infolist() if info.filename.endswith(".npy")]
        size = sum(info.file_size for info in archive.infolist())
        check_limit(size, MAX_MEMBER_BYTES, "bytes unpacked")
        return _loaded(((info.filename[:-4], archive.open(info)) for info in members), size)


def _loaded(files: Iterable[tuple[str, IO[bytes]]], size: int) -> dict[str, np.ndarray]:
    if size <= _HELD_BYTES:
        return {name: npy.read_array(file) for name, file in files}
    spans = {}
    with tempfile.TemporaryFile(prefix="gpushape-") as copy:
        for name, file in files:
            early = npy.read_magic(file) == (1, 0)
            header = (npy.read_array_header_1_0 if early else npy.read_array_header_2_0)(file)
            start = copy.seek(-copy.tell() % npy.ARRAY_ALIGN, 1)
            unpack(file, copy)
            spans[name] = slice(start, copy.tell()), header
        copy.truncate(copy.tell() + 1)  # nothing cannot be mapped
        content = memoryview(mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ))
    return {name: _viewed(content[span], *header) for name, (span, header) in spans.items()}


def _viewed(
    content: memoryview, shape: tuple[int, ...], fortran: bool, kind: np.dtype
) -> np.ndarray:
    values = np.frombuffer(content, kind, math.prod(shape))
    return values.reshape(shape, order="F" if fortran else "C")


@contextmanager
def _faults() -> Iterator[None]:
    """A damaged header surfaces as any error that parsing Python or allocating memory can raise."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "object" in str(error).lower():
            raise InputError(
                "it holds Python objects, which are unsafe to load; "
                "save shapes of mixed sizes with np.savez(path, *shapes), or Cellpose's as PNG"
            ) from None
        raise InputError(f"the array is damaged: {error}") from None
