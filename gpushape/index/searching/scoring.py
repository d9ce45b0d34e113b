"""Scores queries against a gallery: all of it with a cheap method, or chosen pairs with any."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from gpushape.compute.ragged import spread
from gpushape.compute.tiling import tiled
from gpushape.index.storage.gallery import Gallery
from gpushape.matching.nearest import Nearest
from gpushape.methods import Method

DESCRIBED_BYTES = 1 << 15  # about what the largest method keeps of one shape

Ranking = tuple[Tensor, Tensor]  # distances and keys, both [M,K], sorted by distance and then key


def ranked(distances: Tensor, keys: Tensor, count: int) -> Ranking:
    keys, order = keys.sort(dim=1)
    distances, order = distances.gather(1, order).sort(dim=1, stable=True)
    return distances[:, :count], keys.gather(1, order[:, :count])


def merged(rankings: list[Ranking], count: int) -> Ranking:
    distances, keys = (torch.cat(parts, dim=1) for parts in zip(*rankings, strict=True))
    return ranked(distances, keys, count)


def nearest_codes(gallery: Gallery, codes: Tensor, count: int, allowed: Tensor | None) -> Ranking:
    nearest = Nearest(codes, count)
    for run in gallery.codes(allowed):
        nearest.scan(*run)
    return nearest.result()


def nearest_outlines(
    gallery: Gallery, method: Method, steps: Tensor, count: int, allowed: Tensor | None
) -> Ranking:
    """Describes every stored outline, a tile at a time."""
    queries, keys = method.describe(steps), torch.from_numpy(gallery.keys(allowed))

    def best_of(rows: slice) -> Ranking:
        distances = method.distances(queries, method.describe(gallery.steps(keys[rows])))
        distances, order = distances.sort(dim=1, stable=True)
        return distances[:, :count], keys[rows].to(steps.device)[order[:, :count]]

    none = torch.empty(len(steps), 0, device=steps.device)
    best = none.float(), none.long()
    for tile in tiled(best_of, len(keys), DESCRIBED_BYTES + 24 * len(steps), steps.device):
        best = merged([best, tile], count)
    return best


def rescore(
    method: Method, steps: Tensor, keys: Tensor, read: Callable[[Tensor], Tensor]
) -> Tensor:
    """Distances [M,K] from each query to its own keys, whose outlines `read` supplies.

    Each outline is described once, however many queries list it.
    """
    distinct, places = keys.unique(return_inverse=True)
    distances = torch.empty(keys.shape, dtype=torch.float32, device=keys.device)
    queries = cache(lambda: method.describe(steps))

    def score(tile: slice) -> None:
        outlines = read(distinct[tile])
        if len(outlines) == len(distinct):  # a small search pays by the call, so make only one
            both = method.describe(torch.cat([steps, outlines]))
            distances[:] = method.rescore(both[: len(steps)], both[len(steps) :], places)
            return
        described = method.describe(outlines)
        rows, columns = _blocks((places >= tile.start) & (places < tile.stop))
        candidates = places[rows[:, None], columns] - tile.start
        distances[rows[:, None], columns] = method.rescore(queries()[rows], described, candidates)

    for _ in tiled(score, len(distinct), DESCRIBED_BYTES, keys.device):
        pass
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
