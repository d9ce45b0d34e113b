"""What an index hands back."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from gpushape.index.catalogue import MEASURES, Catalogue, Id
from gpushape.index.segment import damaged

Entry = tuple[Any, ...]  # id, metadata as JSON, *MEASURES


class Skip(NamedTuple):
    id: Id
    reason: str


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
    skipped: list[Skip] = field(default_factory=list)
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
    entries: list[list[Entry]] = field(repr=False)
    skipped: list[Skip] = field(default_factory=list)  # the queries that hold no shape

    @property
    def ids(self) -> list[list[Id]]:
        return [[entry[0] for entry in entries] for entries in self.entries]

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, query: int) -> list[Match]:
        pairs = zip(self.entries[query], self.distances[query].tolist(), strict=False)
        return [Match(entry[0], distance, fields_of(entry)) for entry, distance in pairs]

    def __iter__(self) -> Iterator[list[Match]]:
        return map(self.__getitem__, range(len(self)))

    def rows(self) -> list[dict[str, Any]]:
        """One dict for each match, ready for `pandas.DataFrame` or `csv.DictWriter`."""
        return [
            {"query": query, "rank": rank, **match._asdict()}
            for query, matches in zip(self.queries, self, strict=True)
            for rank, match in enumerate(matches, 1)
        ]


def entries_of(catalogue: Catalogue, keys: Sequence[int] | np.ndarray) -> list[Entry]:
    sql = f"SELECT key, id, metadata, {', '.join(MEASURES)} FROM items WHERE key IN"
    found = {row[0]: row[1:] for row in catalogue.among(sql, np.unique(keys).tolist())}
    try:
        return [found[key] for key in np.asarray(keys).tolist()]
    except KeyError:
        raise damaged("its catalogue", "lacks a stored shape") from None


def fields_of(entry: Entry) -> dict[str, Any]:
    """The measures of a shape, then its own metadata."""
    measures = dict(zip(MEASURES, entry[2:], strict=True))
    measures["touches_border"] = bool(measures["touches_border"])
    return measures | json.loads(entry[1] or "{}")
