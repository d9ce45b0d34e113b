"""Exact nearest neighbours among int8 codes, a tile at a time."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.products import squared_distances
from gpushape.compute.tiling import map_rows, map_tiles, tiled
from gpushape.descriptors.projection import CODE_SCALE

# A match is one int64, its squared distance and then its key, so that ties have a fixed order.
KEY_BITS = 39
NO_MATCH = torch.iinfo(torch.int64).max


class Nearest:
    """The `k` codes nearest to each query, among all those scanned so far."""

    def __init__(self, queries: Tensor, k: int) -> None:
        self._queries, self._k = queries.contiguous(), k
        self._best = queries.new_empty(len(queries), 0, dtype=torch.int64)  # [M,≤k], in order

    def scan(self, codes: Tensor, keys: Tensor) -> None:
        """Take in codes int8 [N,D], on any device, with distinct keys int64 [N] below 2³⁹."""
        device = self._queries.device

        def merged(tile: slice) -> Tensor:
            rows, names = codes[tile].to(device), keys[tile].to(device)
            return merge_nearest(self._queries, rows, names, self._best, self._k)

        for best in tiled(merged, len(codes), codes.shape[1], device):
            self._best = best

    def result(self) -> tuple[Tensor, Tensor]:
        """Distances float32 [M,k] and keys int64 [M,k], nearest first; fewer if fewer were seen."""
        return unpacked(self._best)


def code_distances(a: Tensor, b: Tensor) -> Tensor:
    """int8 [M,D] and [N,D] -> float32 [M,N]: one minus the embeddings' inner product."""
    return map_rows(lambda rows: _scaled(squared_distances(rows, b)), a, 4 * len(b))


def paired_code_distances(a: Tensor, b: Tensor, candidates: Tensor) -> Tensor:
    """The same, from each of `a` to its own candidates [M,K] in `b`."""

    def measure(tile: slice) -> Tensor:
        return _scaled((b[candidates[tile]].float() - a[tile, None]).square_().sum(2))

    return map_tiles(measure, len(a), 9 * candidates.shape[1] * a.shape[1], a.device)


@accelerated("nearest", lambda queries, codes, *_: 4e-9 * (len(queries) - 1) * len(codes))
def merge_nearest(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    """The `k` smallest of each query's matches so far [M,≤k] and its matches with `codes`."""

    def merged(tile: slice) -> Tensor:
        matches = torch.add(
            keys[tile], squared_distances(queries, codes[tile]), alpha=1 << KEY_BITS
        )
        return smallest(torch.cat([best, matches], 1), k)

    for kept in tiled(merged, len(codes), 32 * len(queries) + 4 * codes.shape[1], codes.device):
        best = kept
    return best


def unpacked(matches: Tensor) -> tuple[Tensor, Tensor]:
    """Their distances float32, and their keys int64."""
    return _scaled(matches >> KEY_BITS), matches & ((1 << KEY_BITS) - 1)


def smallest(matches: Tensor, k: int) -> Tensor:
    return matches.topk(min(k, matches.shape[1]), largest=False).values


def _scaled(squared: Tensor) -> Tensor:
    return squared.float() * (0.5 / CODE_SCALE**2)
