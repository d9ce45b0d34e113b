"""What readers take and what they yield."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import xxhash

from gpushape.errors import InputError
from gpushape.io.options import MAX_MEMBER_BYTES, MAX_TEXT_BYTES, MAX_VERTICES, check_limit


class Entry(NamedTuple):
    """One piece of reading work: a file, a member of an archive, or some rows of a stack."""

    name: str  # the id of its only shape, or what precedes "#" in the ids of several
    path: str
    stamp: str  # changes when the content or the options do
    size: int  # in bytes
    root: str = ""  # the source that it was found in: a folder, or an archive
    changed: float = 0  # when, by the file system's clock
    is_source: bool = False  # it was asked for by name, not found in a folder or an archive
    member: str | None = None  # inside the archive at `path`
    prefix: str = ""  # the folders that an index put before its name, to tell it from another
    rows: range | None = None  # if it is a piece of a stack
    more: bool = False  # further pieces follow

    @property
    def location(self) -> str:
        """The path among its neighbours, on disk or in the archive."""
        return self.member or self.path

    def open(self, location: str | None = None) -> IO[bytes]:
        """Opens the file, or the neighbour at `location`."""
        if self.member is None:
            return open(location or self.path, "rb")  # noqa: PTH123 (making a Path is slow)
        info = self._archive().getinfo(location or self.member)
        check_limit(info.file_size, MAX_MEMBER_BYTES, "bytes unpacked")
        if info.flag_bits & 1:
            raise InputError("it is encrypted; unpack the archive first")
        return self._archive().open(info)

    def has_neighbour(self, location: str) -> bool:
        if self.member is None:
            return os.access(location, os.F_OK)
        return location in self._archive().NameToInfo

    def text(self, limit: int = MAX_TEXT_BYTES) -> str:
        check_limit(self.size, limit, "bytes")
        with self.open() as file:
            try:
                return file.read().decode("utf-8-sig")
            except UnicodeDecodeError:
                raise InputError("it is not UTF-8 text; save it as UTF-8") from None

    def content_digest(self) -> int | None:
        """A hash of the whole file's bytes, or None if it cannot be read."""
        state = xxhash.xxh3_64()
        try:
            if self.member:
                info = self._archive().getinfo(self.member)
                state.update(f"{info.file_size}:{info.CRC}".encode())
            else:
                with self.open() as file:
                    while block := file.read(min(self.size + 1, 1 << 20)):
                        state.update(block)
        except (OSError, BadZipFile, KeyError):
            return None
        return state.intdigest() >> 1  # SQLite's integers are signed

    def _archive(self) -> ZipFile:
        status = Path(self.path).stat()
        return _open_archive(self.path, (os.getpid(), status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2)
def _open_archive(path: str, version: tuple[int, ...]) -> ZipFile:
    """Reads the directory once. `version` holds the process id, as forks share file offsets."""
    return ZipFile(path)


class Item(NamedTuple):
    """One shape, not yet traced."""

    id: str
    shape: np.ndarray  # a bool mask [H,W] or a float64 outline [P,2]
    metadata: dict[str, Any]
    offset: tuple[int, int] = (0, 0)  # (x, y) of a cropped mask's first pixel in its image
    facts: Mapping[str, float] = {}  # `Contours` fields that `shape` cannot show

    @property
    def is_mask(self) -> bool:
        return self.shape.dtype == np.bool_


class Skipped(NamedTuple):
    """Something that gave no shape, and why."""

    id: str | int
    reason: str


def attempt(make: Callable[..., Item], id: str, *arguments: Any) -> Item | Skipped:
    """Calls `make(id, *arguments)` so that a bad record costs only itself."""
    try:
        return make(id, *arguments)
    except InputError as error:
        return Skipped(id, str(error))


def record_ids(name: str, keys: Sequence[Any]) -> Iterable[str]:
    """Ids for a file's records: by their own keys if those tell them apart, else by position."""
    usable = [str(key) for key in keys if isinstance(key, str | int | float) and key != ""]
    distinct = len(set(usable)) == len(keys) and "".join(usable).isprintable()
    return (f"{name}#{key}" for key in (usable if distinct else range(len(keys))))


def as_outline(coordinates: Any) -> np.ndarray:
    """Checks pairs of coordinates, flat or nested, and returns them as float64 [P,2]."""
    try:
        points = np.asarray(coordinates, dtype=np.float64).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise InputError("its coordinates are not pairs of numbers") from None
    if len(points) < 3:
        raise InputError(f"it has fewer than three points ({len(points)})")
    check_limit(len(points), MAX_VERTICES, "vertices")
    if not np.abs(points).max() < 1e100:  # also keeps areas finite
        raise InputError("a coordinate is missing, infinite or absurdly large")
    return points


def reaches_frame(outline: np.ndarray, width: float, height: float) -> bool:
    """Whether an outline [P,2] in image coordinates enters the outermost pixels."""
    x, y = outline.T
    return bool(outline.min() < 0.5 or x.max() > width - 1.5 or y.max() > height - 1.5)
