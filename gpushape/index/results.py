"""What an index hands back."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from torch import Tensor

from gpushape.index.storage.records import Id, ShapeRecord
from gpushape.io import Skipped


class Match(NamedTuple):
    id: Id
    distance: float
    metadata: dict[str, Any]


@dataclass
class Summary:
    """What a call that adds shapes did."""

    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    removed: int = 0  # shapes that a changed file no longer holds
    several_objects: int = 0  # shapes that are only the largest object of their picture
    prefixed: int = 0  # new files whose names were taken, and so begin with a folder's
    skipped: list[Skipped] = field(default_factory=list)
    ids: list[Id] = field(default_factory=list)  # one for each shape given; empty for files

    def __iadd__(self, other: Self) -> Self:
        for name, value in vars(other).items():
            vars(self)[name] += value
        return self


@dataclass(frozen=True)
class Results:
    """The matches of each query, nearest first. `results[q]` lists those of query number `q`."""

    queries: list[Id]  # the queries' ids, or their positions in the batch
    distances: Tensor = field(repr=False)  # [M, most matches]; inf past a shorter list's end
    records: list[list[ShapeRecord]] = field(repr=False)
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
        """One dict for each match, ready for `pandas.DataFrame` or `csv.DictWriter`."""
        return [
            {"query": query, "rank": rank, **match._asdict()}
            for query, matches in zip(self.queries, self, strict=True)
            for rank, match in enumerate(matches, 1)
        ]
