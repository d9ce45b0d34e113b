"""A search's first stage, which goes over the whole gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import tiled
from gpushape.geometry import Shapes
from gpushape.index.searching.descriptions import Descriptions
from gpushape.index.storage.gallery import Allowed, Gallery
from gpushape.matching.nearest import Nearest
from gpushape.methods.fast import Fast
from gpushape.methods.method import DESCRIBED_BYTES


@dataclass(frozen=True)
class Ranking(Columns):
    """Each query's matches, sorted by distance and then by key."""

    distances: Tensor  # float32 [M,K]
    keys: Tensor  # int64 [M,K]

    @classmethod
    def empty(cls, queries: int, device: torch.device) -> Self:
        none = torch.empty(queries, 0, device=device)
        return cls(none.float(), none.long())

    @classmethod
    def best(cls, distances: Tensor, keys: Tensor, count: int) -> Self:
        keys, order = keys.sort(dim=1)
        distances, order = distances.gather(1, order).sort(dim=1, stable=True)
        return cls(distances[:, :count], keys.gather(1, order[:, :count]))

    @classmethod
    def merged(cls, rankings: Sequence[Self], count: int) -> Self:
        if len(rankings) == 1:
            return rankings[0]
        distances, keys = zip(*((r.distances, r.keys) for r in rankings), strict=True)
        return cls.best(torch.cat(distances, 1), torch.cat(keys, 1), count)


def nearest_codes(
    gallery: Gallery, coder: Fast, queries: Shapes, count: int, allowed: Allowed
) -> Ranking:
    nearest = Nearest(coder.codes(queries), count)
    for run in gallery.codes(coder, allowed):
        nearest.scan(run.codes, run.keys)
    return Ranking(*nearest.result())


def nearest_described(
    descriptions: Descriptions, queries: Columns, keys: Tensor, count: int
) -> Ranking:
    """Describes every one of the ascending `keys`, a tile at a time."""

    def best_of(tile: slice) -> Ranking:
        distances = descriptions.method.distances(queries, descriptions.of(keys[tile])[0])
        distances, order = distances.sort(dim=1, stable=True)
        return Ranking(distances[:, :count], keys[tile][order[:, :count]])

    best = Ranking.empty(len(queries), keys.device)
    for ranking in tiled(best_of, len(keys), DESCRIBED_BYTES + 24 * len(queries), keys.device):
        best = Ranking.merged([best, ranking], count)
    return best
