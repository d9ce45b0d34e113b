"""What readers take: a file, wherever it lies."""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property, partial
from typing import IO, Any, NamedTuple

from gpushape.compute.chunks import chunks
from gpushape.errors import InputError
from gpushape.io.containers import archive_at
from gpushape.io.containers.container import Container
from gpushape.io.containers.copies import Copy
from gpushape.io.containers.folders import Folder
from gpushape.io.containers.gzipped import is_gzipped, unpacking
from gpushape.io.faults import FILE_FAULTS, explain
from gpushape.io.items import Item, Skipped
from gpushape.io.limits import MAX_JSON_BYTES, MAX_TEXT_BYTES, check_limit
from gpushape.io.parsing.garbage import collection_paused
from gpushape.io.parsing.json_stream import Record, json_records, parsed, texts_at

_KEPT_BYTES = 32 << 20
_ARRAYS_OF_SHAPES = ("annotations", "features", "geometries", "shapes")


class Entry(NamedTuple):
    """One piece of reading work: a file, a member of an archive, or some of either's records."""

    name: str  # the id of its only shape, or what precedes "#" in the ids of several
    path: str
    stamp: str  # changes when the content or the options do
    size: int  # in bytes
    root: str = ""  # the source that it was found in: a folder, or an archive
    changed: float = 0  # when, by the file system's clock
    is_source: bool = False  # it was asked for by name, not found in a folder or an archive
    member: str | None = None  # inside the archive at `path`
    copy: Copy | None = None  # of that archive, unpacked; it lasts as long as its entries
    fields: Mapping[str, Any] | None = None  # metadata for its shapes, from the files beside it
    prefix: str = ""  # the folders that an index put before its name, to tell it from another
    rows: range | None = None  # if it is a piece of a file
    more: bool = False  # further pieces follow
    read: Callable[[], Iterable[Item | Skipped]] | None = None  # if it carries its own records

    @property
    def location(self) -> str:
        """The path among its neighbours, on disk or in the archive."""
        return self.member or self.path

    @property
    def container(self) -> Container:
        return Folder(self.root) if self.member is None else archive_at(self.path, self.copy)

    @property
    def is_plain_file(self) -> bool:
        """Whether a library that is given `path` finds the content there."""
        return self.member is None and not is_gzipped(self.path)

    def open(self, location: str | None = None, limit: int | None = None) -> IO[bytes]:
        """Opens the file, unless it has more than `limit` bytes, or the neighbour at `location`."""
        check_limit(self.size, limit or self.size, "bytes")
        file = self.container.open(location := location or self.location)
        return unpacking(file, limit) if is_gzipped(location) else file

    def has_neighbour(self, location: str) -> bool:
        return self.container.holds(location)

    def neighbour(self, location: str) -> "Entry":
        size, stamp, _ = self.container.status(location)
        path, member = (self.path, location) if self.member else (location, None)
        return Entry(location, path, stamp, size, self.root, member=member, copy=self.copy)

    def text(self, limit: int = MAX_TEXT_BYTES) -> str:
        with self.open(limit=limit) as file:
            try:
                return file.read().decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise InputError(explain(error)) from None

    def json_records(self, *arrays: str) -> Iterator[Record]:
        """The elements of these arrays, and then the rest of the file, in flat memory."""
        with self._as_text() as text:
            yield from json_records(text, arrays)

    def json_texts(self, spans: Iterable[tuple[int, int]]) -> Iterator[str]:
        """Some of those records again, unparsed, by their `start` and `stop`."""
        with self._as_text() as text:
            yield from texts_at(text, spans)

    def content_digest(self) -> int | None:
        """A hash of the whole file's bytes, or None if it cannot be read."""
        try:
            return self.container.digest(self.location) >> 1  # SQLite's integers are signed
        except FILE_FAULTS:
            return None

    def _as_text(self) -> IO[str]:
        return io.TextIOWrapper(self.open(), "utf-8-sig", newline="")


class Opened(Entry):
    """An entry while it is read. The readers that are offered it share what is parsed."""

    @cached_property
    def json(self) -> Any:
        return parsed(self.text(MAX_JSON_BYTES))

    def json_walks(self, *arrays: str) -> Callable[[], Iterable[Record]]:
        """For going through `json_records` several times. A small file is parsed only once."""
        walk = partial(self.json_records, *arrays)
        if self.size > _KEPT_BYTES:
            return walk
        with collection_paused():
            kept = next(chunks(walk(), math.inf, _length, _KEPT_BYTES), [])
        is_all = sum(map(_length, kept)) < _KEPT_BYTES  # if gzipped, it may not be
        return kept.copy if is_all else walk

    @cached_property
    def first_record(self) -> Record:
        """What tells kinds of JSON apart: the first annotation, feature or shape, or else the rest.

        Its value is always a dict.
        """
        records = self.json_records("images", *_ARRAYS_OF_SHAPES)
        with closing(records):  # type: ignore[type-var]
            wanted = (r for r in records if r.array != "images" and isinstance(r.value, dict))
            return next(wanted, Record("", {}, 0))


def _length(record: Record) -> int:
    return record.size + 1  # an empty object has no size, and yet takes memory
