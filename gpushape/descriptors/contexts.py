"""Shape contexts: for each point, a log-polar histogram of where the others lie."""

from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.tiling import map_rows
from gpushape.descriptors.angles import TOLERANCE, TURN, direction
from gpushape.descriptors.inner import HOP_BITS, HOP_MASK, shortest_paths, straight_paths


class Bins(NamedTuple):
    edges: tuple[float, ...] = (0.1203, 0.2286, 0.391, 0.6346, 1, 1.5481, 2.3703)
    angles: int = 12
    blur: int = TOLERANCE


def shape_contexts(points: Tensor, bins: Bins, inner: bool) -> Tensor:
    n = points.shape[1]
    edges = torch.tensor(bins.edges, device=points.device, dtype=torch.float64)

    def count(tile: Tensor) -> Tensor:
        paths = (shortest_paths if inner else straight_paths)(tile)
        length = (paths >> HOP_BITS).double()
        ring = torch.bucketize(length / (length.sum((1, 2), keepdim=True) / (n * (n - 1))), edges)
        chord = tile[:, None] - tile[:, :, None]
        tangent = tile.roll(-1, 1) - tile.roll(1, 1)
        angle = direction(*chord.unbind(-1)).gather(2, (paths & HOP_MASK).long())
        angle -= direction(*tangent.unbind(-1))[..., None] + TURN // 4
        counts = tile.new_zeros(len(tile), n, (len(edges) + 1) * bins.angles)
        votes = (1 - torch.eye(n, dtype=torch.int32, device=tile.device)).expand_as(angle)
        for blur in (-bins.blur - 1, bins.blur):
            counts.scatter_add_(
                2, ring * bins.angles + (angle + blur) % TURN * bins.angles // TURN, votes
            )
        return counts.byte()

    return map_rows(count, points, 100 * n * n)
