"""What readers take: a file, wherever it lies."""

import json
import os
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import xxhash

from gpushape.errors import InputError
from gpushape.io.limits import (
    MAX_JSON_BYTES,
    MAX_MEMBER_BYTES,
    MAX_TEXT_BYTES,
    check_limit,
)
from gpushape.io.parsing.garbage import collection_paused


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


class Opened(Entry):
    """An entry while it is read. The readers that are offered it share what is parsed."""

    @cached_property
    def json(self) -> Any:
        text = self.text(MAX_JSON_BYTES)
        try:
            with collection_paused():
                return json.loads(text, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not valid JSON: {error}") from None
