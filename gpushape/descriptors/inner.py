"""Inner distances: the shortest paths between an outline's points that stay inside it."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_rows
from gpushape.geometry.angles import cross

# A path is one int32: its length, then the point that its first edge leads to. Comparing two
# compares their lengths, and adding a bare length to one keeps its first edge.
HOP_BITS = 7
HOP_MASK = (1 << HOP_BITS) - 1
FINENESS = 64  # length units to a lattice unit, so that different paths seldom tie
BLOCKED = 1 << 29


@accelerated("inner", lambda points: 4e-9 * len(points) * points.shape[1] ** 3)
def shortest_paths(points: Tensor) -> Tensor:
    """Lattice points int32 [B,n,2], n ≤ 128 -> int32 [B,n,n]: the path from each to each."""

    def search(tile: Tensor) -> Tensor:
        paths = straight_paths(tile).masked_fill_(~visibility(tile), BLOCKED)
        for via in range(tile.shape[1]):  # Floyd-Warshall
            onward = paths[:, None, via] & ~HOP_MASK
            onward[:, :, via] = BLOCKED
            detour = paths[:, :, via, None] + onward
            detour[:, via] = BLOCKED  # a path has to begin with a real edge
            torch.minimum(paths, detour, out=paths)
        return paths

    return map_rows(search, points, 24 * points.shape[1] ** 2)


def straight_paths(points: Tensor) -> Tensor:
    """The same, for paths that may cross anything. Rounding up keeps the triangle inequality."""
    dx, dy = (axis[:, None] - axis[:, :, None] for axis in points.permute(2, 0, 1).contiguous())
    length = (dx * dx + dy * dy).double().sqrt_().mul_(FINENESS).ceil_().int()
    return length << HOP_BITS | torch.arange(points.shape[1], device=points.device).int()


def visibility(points: Tensor) -> Tensor:
    """bool [B,n,n]: whether the chord between two points lies inside. Neighbours always see."""
    n = points.shape[1]
    chord = points[:, None] - points[:, :, None]  # [B,i,j,2], from i to j
    ahead, back = (points.roll(shift, 1) - points for shift in (-1, 1))
    side = cross(ahead[:, :, None], chord)  # of point j, from the edge that leaves i
    left, right = side > 0, cross(chord, back[:, :, None]) > 0
    inward = torch.where((cross(ahead, back) > 0)[..., None], left & right, left | right)
    visible = inward & inward.mT

    sign = side.sign().to(torch.int8)
    area = cross(points[:, :, None], points[:, None])
    before = _side_of_chords(area, n - 1)
    for end in range(n):
        after, ends = _side_of_chords(area, end), sign[:, end - 1]
        visible &= (before * after > 0) | (ends[:, :, None] * ends[:, None] >= 0)
        before = after
    gap = (torch.arange(n, device=points.device)[:, None] - torch.arange(n).to(points.device)) % n
    return visible | (gap <= 1) | (gap == n - 1)


def _side_of_chords(area: Tensor, point: int) -> Tensor:
    """int8 [B,i,j]: on which side of the line from i to j a point lies."""
    return (area + area[:, None, :, point] + area[:, point, :, None]).sign_().to(torch.int8)
