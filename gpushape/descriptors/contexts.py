"""Shape contexts: for each point, a log-polar histogram of where the other points lie."""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_rows
from gpushape.descriptors.angles import TOLERANCE, TURN, direction
from gpushape.descriptors.inner import HOP_BITS, HOP_MASK, shortest_paths, straight_paths

RING_EDGES = (0.1203, 0.2286, 0.391, 0.6346, 1, 1.5481, 2.3703)  # in mean distances
RINGS = len(RING_EDGES) + 1
SECTORS = 12
VOTES = 2  # for each other point, a tolerance to either side, so that a tie is split evenly


def shape_contexts(points: Tensor, inner: bool) -> Tensor:
    """Lattice points int32 [B,n,2], n ≤ 128 -> votes uint8 [B,n,RINGS,SECTORS].

    With `inner`, distances and angles follow the shortest path inside the outline. Sectors count
    from the inward normal, so a mirror image has them in reverse.
    """
    n, device = points.shape[1], points.device
    edges = torch.tensor(RING_EDGES, dtype=torch.float64, device=device) * (1 / (n * (n - 1)))
    others = 1 - torch.eye(n, dtype=torch.int32, device=device)

    def count(tile: Tensor) -> Tensor:
        paths = (shortest_paths if inner else straight_paths)(tile)
        length = (paths >> HOP_BITS).flatten(1)
        bounds = (length.sum(1, keepdim=True) * edges).int()
        first_bin = torch.searchsorted(bounds, length, out_int32=True).view_as(paths) * SECTORS

        x, y = tile.unbind(2)
        angle = direction(x[:, None] - x[:, :, None], y[:, None] - y[:, :, None])
        angle = angle.gather(2, (paths & HOP_MASK).long()) if inner else angle
        normal = direction(*(tile.roll(-1, 1) - tile.roll(1, 1)).unbind(2)) + TURN // 4
        votes = tile.new_zeros(len(tile), n, RINGS * SECTORS)
        for lean in (-TOLERANCE - 1, TOLERANCE):
            turned = angle + (2 * TURN + lean - normal)[..., None]
            sector = turned.div_(TURN // SECTORS, rounding_mode="trunc").fmod_(SECTORS)
            votes.scatter_add_(2, sector.add_(first_bin).long(), others.expand_as(angle))
        return votes.byte().unflatten(2, (RINGS, SECTORS))

    return map_rows(count, points, 64 * n * n)
