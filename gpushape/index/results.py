"""What an index hands back."""

import cmath
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self, get_type_hints

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry.arrays import ArrayLike, as_tensor
from gpushape.geometry.lattice import as_complex
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import Id, ShapeRecord
from gpushape.io import Skipped
from gpushape.io.fields import table_fields
from gpushape.tables import Row, RowList, Table, Tabular


class Match(NamedTuple):
    id: Id
    distance: float
    metadata: dict[str, Any]


class PieceMatch(NamedTuple):
    """A shape that a piece may have come from.

    It lands on the query when mirrored (y → -y) if need be, turned, scaled, and moved by x and y.
    """

    id: Id
    distance: float
    metadata: dict[str, Any]
    share: float  # of the query's outline, which lies on this shape's
    mirrored: bool
    rotation: float  # degrees from the x axis towards the y axis
    scale: float
    x: float
    y: float

    def onto_query(self, points: ArrayLike) -> Tensor:
        """Points [...,2] in this shape's coordinates -> the same in the query's."""
        return torch.view_as_real(self._flipped(_complex(points)) * self._factor + self._shift)

    def onto_match(self, points: ArrayLike) -> Tensor:
        """Points [...,2] in the query's coordinates -> the same in this shape's."""
        return torch.view_as_real(self._flipped((_complex(points) - self._shift) / self._factor))

    @property
    def _factor(self) -> complex:
        return cmath.rect(self.scale, math.radians(self.rotation))

    @property
    def _shift(self) -> complex:
        return complex(self.x, self.y)

    def _flipped(self, points: Tensor) -> Tensor:
        return points.conj_physical() if self.mirrored else points


def _complex(points: ArrayLike) -> Tensor:
    given = as_tensor(points)
    if given.shape[-1:] != (2,):
        raise InputError(f"points must be [...,2], not {list(given.shape)}")
    return as_complex(given)


@dataclass
class Summary(Tabular):
    """What a call that adds shapes did. As a table, it lists what was skipped."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0  # shapes that a changed file no longer holds
    several_objects: int = 0  # shapes that are only the largest object of their picture
    prefixed: int = 0  # new files whose names were taken, and so begin with a folder's
    skipped: list[Skipped] = field(default_factory=list)
    ids: list[Id] = field(default_factory=list)  # one for each shape given; empty for files
    passed_over: Counter[str] = field(default_factory=Counter)  # files of no format, by suffix

    def __iadd__(self, other: Self) -> Self:
        for name, value in vars(other).items():
            vars(self)[name] += value
        return self

    def table(self) -> Table:
        return Table.of(Skipped, self.skipped)


@dataclass(frozen=True)
class Results(Tabular):
    """The matches of each query, nearest first. `results[q]` lists those of query number `q`."""

    queries: list[Id]  # the queries' ids, or their positions in the batch
    distances: Tensor = field(repr=False)  # [M, most matches]; inf past a shorter list's end
    records: list[list[ShapeRecord]] = field(repr=False)
    query_metadata: list[dict[str, Any]] = field(repr=False)
    skipped: list[Skipped] = field(default_factory=list)  # the queries that hold no shape

    @property
    def ids(self) -> list[list[Id]]:
        return [[record.id for record in records] for records in self.records]

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, query: int) -> list[Match]:
        pairs = zip(self.records[query], self.distances[query].tolist(), strict=False)
        return [Match(record.id, distance, record.fields()) for record, distance in pairs]

    def __iter__(self) -> Iterator[list[Match]]:
        return map(self.__getitem__, range(len(self)))

    def rows(self) -> list[dict[str, Any]]:
        """One dict for each match, ready for `csv.DictWriter` or `json.dumps`."""
        return [
            {"query": query, "rank": rank, **match._asdict()}
            for query, matches in zip(self.queries, self, strict=True)
            for rank, match in enumerate(matches, 1)
        ]

    @classmethod
    def columns(cls) -> dict[str, Any]:
        """The names and types of a table's own columns."""
        return {"query": Id, "rank": int, "id": Id, "distance": float}

    def table(self) -> Table:
        rows, types = self.rows(), self.columns()
        asked = zip(map(table_fields, self.queries, self.query_metadata), self.records, strict=True)
        details = {
            "": [table_fields(row["id"], row["metadata"]) for row in rows],
            "query.": [fields for fields, records in asked for _ in records],
        }
        return Table({name: [row[name] for row in rows] for name in types}, details, types)

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        width = max(part.distances.shape[1] for part in parts)
        padded = [
            F.pad(p.distances, (0, width - p.distances.shape[1]), value=math.inf) for p in parts
        ]
        lists = {
            name: [*chain.from_iterable(getattr(part, name) for part in parts)]
            for name in vars(parts[0]).keys() - {"distances"}
        }
        return type(parts[0])(distances=torch.cat(padded), **lists)


@dataclass(frozen=True)
class PieceResults(Results):
    """What a search with pieces finds. `results[q]` lists a `PieceMatch` for each shape."""

    poses: list[list[tuple[Any, ...]]] = field(repr=False, kw_only=True)  # from `share` on

    def __getitem__(self, query: int) -> list[PieceMatch]:  # type: ignore[override]
        pairs = zip(super().__getitem__(query), self.poses[query], strict=True)
        return [PieceMatch(*match, *pose) for match, pose in pairs]

    @classmethod
    def columns(cls) -> dict[str, Any]:
        return super().columns() | dict([*get_type_hints(PieceMatch).items()][len(Match._fields) :])


def with_fields(kind: type[Row], rows: list[Row], homes: Mapping[str, Catalogue]) -> RowList[Row]:
    """Rows that name shapes. `homes` has each column of ids, and the catalogue that holds them."""
    shapes = {}
    for column, catalogue in homes.items():
        records = catalogue.shapes_called(list({getattr(row, column) for row in rows}))
        shapes[column] = {id_: table_fields(id_, r.fields()) for id_, r in records.items()}
    return RowList(kind, rows, shapes)
