"""Shape contexts: for each point, a log-polar histogram of where the other points lie."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_rows, map_tiles
from gpushape.descriptors.inner import HOP_BITS, HOP_MASK, shortest_paths, straight_paths
from gpushape.geometry.angles import TOLERANCE, TURN, direction

RING_EDGES = (0.1203, 0.2286, 0.391, 0.6346, 1, 1.5481, 2.3703)  # in mean distances
RINGS = len(RING_EDGES) + 1
SECTORS = 12
VOTES = 2  # for each other point, a tolerance to either side, so that a tie is split evenly


def shape_contexts(points: Tensor, inner: bool) -> Tensor:
    """Lattice points int32 [B,n,2], n ≤ 128 -> votes uint8 [B,n,RINGS,SECTORS].

    With `inner`, distances and angles follow the shortest path inside the outline. Sectors count
    from the inward normal, so a mirror image has them in reverse.
    """
    n = points.shape[1]
    edges = torch.tensor(RING_EDGES, dtype=torch.float64, device=points.device) * (
        1 / (n * (n - 1))
    )

    def describe(tile: Tensor) -> Tensor:
        paths = (shortest_paths if inner else straight_paths)(tile)
        bounds = ((paths >> HOP_BITS).sum((1, 2))[:, None] * edges).int()
        return count_votes(tile, paths, bounds)

    return map_rows(describe, points, 32 * n * n).unflatten(2, (RINGS, SECTORS))


@accelerated("contexts", lambda points, paths, _: 2e-8 * paths.numel())
def count_votes(points: Tensor, paths: Tensor, bounds: Tensor) -> Tensor:
    """uint8 [B,n,RINGS·SECTORS], from paths [B,n,n] and the lengths [B,RINGS-1] that end rings."""
    n = points.shape[1]
    others = 1 - torch.eye(n, dtype=torch.int32, device=points.device)

    def count(tile: slice) -> Tensor:
        (x, y), path = points[tile].unbind(2), paths[tile]
        ring = torch.searchsorted(bounds[tile], (path >> HOP_BITS).flatten(1)).view_as(path)
        angle = direction(x[:, None] - x[:, :, None], y[:, None] - y[:, :, None])
        normal = direction(x.roll(-1, 1) - x.roll(1, 1), y.roll(-1, 1) - y.roll(1, 1)) + TURN // 4
        angle = angle.gather(2, (path & HOP_MASK).long()) - normal[..., None]
        votes = x.new_zeros(len(x), n, RINGS * SECTORS)
        for lean in (-TOLERANCE - 1, TOLERANCE):
            sector = (angle + lean) % TURN // (TURN // SECTORS)
            votes.scatter_add_(2, ring * SECTORS + sector, others.expand_as(angle))
        return votes.byte()

    return map_tiles(count, len(points), 64 * n * n, points.device)
