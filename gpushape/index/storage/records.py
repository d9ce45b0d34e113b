"""The rows of the catalogue's tables."""

import json
import os
from typing import Any, NamedTuple

from gpushape.io.fields import MEASURES as MEASURES
from gpushape.io.placement import PLACEMENT, Placement, placement_of

Id = str | int

_AS_READ = Placement()


class ShapeRecord(NamedTuple):
    key: int
    id: Id
    source: int | None  # the number of the file that owns it
    metadata: str | None  # a JSON object
    area: float
    perimeter: float
    holes: int
    parts: int
    touches_border: int

    def fields(self) -> dict[str, Any]:
        """The measures, then its own metadata."""
        measures = dict(zip(MEASURES, (*self[4:-1], bool(self.touches_border)), strict=True))
        return measures | self.own_fields()

    def own_fields(self) -> dict[str, Any]:
        fields = json.loads(self.metadata) if self.metadata else {}
        fields.pop(PLACEMENT, None)
        return fields

    def placement(self) -> Placement:
        placed = self.metadata and PLACEMENT in self.metadata
        return placement_of(json.loads(self.metadata or "{}")) if placed else _AS_READ


class SegmentRecord(NamedTuple):
    first_key: int
    name: str
    rows: int
    removed: bytes  # int64 keys

    @property
    def live(self) -> int:
        return self.rows - len(self.removed) // 8


class FileRecord(NamedTuple):
    """A file, or a member of an archive, that shapes were read from."""

    number: int  # 0 until it is stored
    name: str  # what its shapes' ids begin with
    place: str  # its path inside its source: the name, less any folders that tell it from another
    path: str
    stamp: int | None  # of its status and the options when last read; None to read it again
    digest: int | None  # of its bytes
    skipped: str | None  # JSON: the [id, reason] of each item in it that gave no shape


class Staged(NamedTuple):
    """A segment that an unfinished upgrade has written, and that is not yet part of the index."""

    replaces: str
    model: str  # its checksum
    name: str
    measures: bytes  # float64: the key and the measures of each shape that was read again
    lacking: int


def origin_of(path: str, place: str) -> str:
    """The source's folder, which is stored once for all its files, or else the whole path."""
    tail = os.sep + place.replace("/", os.sep)
    return path[: 1 - len(tail)] if path.endswith(tail) else path


def path_in(origin: str, place: str) -> str:
    return origin + place.replace("/", os.sep) if origin.endswith(os.sep) else origin
