"""A search's second stage, which scores each query against its own candidates."""

from collections.abc import Callable
from typing import Generic

import torch
from torch import Tensor

from gpushape.compute.ragged import spread
from gpushape.compute.tiling import tile_results
from gpushape.geometry import Shapes
from gpushape.methods.method import DESCRIBED_BYTES, D, Method


class Descriptions(Generic[D]):
    """Describes the queries, and the stored shapes that are asked for, once each."""

    def __init__(self, method: Method[D], queries: Shapes, read: Callable[[Tensor], Shapes]):
        self.method, self.queries, self._read = method, queries, read
        self._described: list[D] = []  # the queries, then the shapes of `_keys`
        self._keys = torch.empty(0, dtype=torch.int64, device=queries.device)

    def of(self, keys: Tensor, afresh: bool = False) -> tuple[D, Tensor]:
        """All descriptions so far, the queries' first, and the row of each key among them.

        With `afresh`, the stored shapes from before are let go, to free their memory.
        """
        if afresh:
            self._described = [described[: len(self.queries)] for described in self._described]
            self._keys = self._keys[:0]
        new = keys[~torch.isin(keys, self._keys)].unique() if len(self._keys) else keys.unique()
        # A small search pays by the call, so the queries go with the first candidates.
        due = [self.queries] * (not self._described) + ([self._read(new)] if len(new) else [])
        if due:
            fresh = self.method.describe(Shapes.cat(due))
            self._described = [fresh.cat([*self._described, fresh])]
            self._keys = torch.cat([self._keys, new])
        ordered, order = self._keys.sort()
        return self._described[0], order[torch.searchsorted(ordered, keys.contiguous())] + len(
            self.queries
        )


def rescore(
    descriptions: Descriptions, keys: Tensor, keep: bool, asking: Tensor | None = None
) -> Tensor:
    """Distances [M,K] from each query, or each of those `asking` [M], to its own keys.

    With `keep`, the descriptions all stay.
    """
    distinct, places = keys.unique(return_inverse=True)
    distances = torch.empty(keys.shape, dtype=torch.float32, device=keys.device)
    method = descriptions.method
    queries = torch.arange(len(keys), device=keys.device) if asking is None else asking

    def score(tile: slice) -> None:
        described, at = descriptions.of(distinct[tile], afresh=not keep)
        if len(at) == len(distinct):
            distances[:] = method.rescore(described[queries], described, at[places])
            return
        rows, columns = _blocks((places >= tile.start) & (places < tile.stop))
        candidates = at[places[rows[:, None], columns] - tile.start]
        own = described[queries[rows]]
        distances[rows[:, None], columns] = method.rescore(own, described, candidates)

    tile_results(score, len(distinct), DESCRIBED_BYTES, keys.device)
    return distances


def _blocks(chosen: Tensor) -> tuple[Tensor, Tensor]:
    """Packs the set cells of [M,K] into R <= 3M blocks of W: their rows [R] and columns [R,W].

    A row's last block repeats a cell to fill up, which adds at most half to the work.
    """
    counts = chosen.sum(dim=1)
    width = max(1, int(counts.sum()) // (2 * int(counts.count_nonzero())))
    rows, block = spread(-(-counts // width))
    cell = block[:, None] * width + torch.arange(width, device=rows.device)
    cell = cell.minimum(counts[rows, None] - 1) + (counts.cumsum(0) - counts)[rows, None]
    return rows, chosen.nonzero()[:, 1][cell]
