"""The edge field: how much of a whole shape's boundary runs which way, in each cell of a dartboard.

Every ring counts alike, and an edge's direction has no sign, so a gap and a stroke look the same.
Directions are measured from the cell's own spoke: a turn of the shape only shifts the spokes.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import tile_results
from gpushape.geometry.rings import Edges

SPOKES, RADII, SLANTS = 24, 5, 4
FIELD_SCALE = 640  # from a unit vector to int8
SHARE_STEPS = 256  # the other rings' share is rounded, so that devices agree on it

# Lengths are in units of the shape's size: about the radius of its convex hull.
REACH = 1.23  # the outermost cells' radius
BLUR = 0.154  # each cell's deviation
NODES, NODE_SPACING = 19, 0.154  # of the square grid that gathers edges for the cells
TUNING = (1.5, 0.7)  # a slant's response to an edge: these times cos 2θ and cos 4θ, plus 1


class Field(NamedTuple):
    cells: Tensor  # int8 [B,SPOKES,SLANTS,RADII], of length FIELD_SCALE; zeros if not valid
    off_main: Tensor  # float64 [B]: the share of the boundary that the other rings have
    size: Tensor  # float64 [B], in lattice units


@accelerated(
    "field", lambda points, edges: 5e-7 * (points.numel() / 2 + len(edges.start)), ("cpu",)
)
def edge_field(points: Tensor, edges: Edges) -> Field:
    """From the main rings' lattice points int32 [B,n,2], and the other rings."""
    spokes, blur, slants = plan(points.device)
    most = int(edges.bounds.diff().amax()) if len(edges.start) and len(points) else 0
    others = torch.view_as_complex(torch.stack([edges.start, edges.end]))  # [2,E]

    def describe(tile: slice) -> Field:
        main = torch.view_as_complex(points[tile].double().contiguous())
        ends = torch.stack([main, main.roll(-1, 1)])  # [2,B,P]
        if most:  # padded with edges of no length, in the middle of the first
            edge = edges.bounds[:-1][tile, None] + torch.arange(most, device=points.device)
            real = edge < edges.bounds[1:][tile, None]
            ends = torch.cat([ends, others[:, edge * real].where(real, ends[..., :1].mean(0))], 2)
        middle, along = ends.mean(0), ends[1] - ends[0]
        length = along.abs()
        off_main = length[:, main.shape[1] :].sum(1) / length.sum(1).clamp(min=1)

        doubled = along.sgn().square()
        waves = torch.view_as_real(torch.stack([doubled, doubled.square()], 2)).flatten(2)
        votes = F.pad(waves, (1, 0), value=1) * length[..., None]  # [B,P,5]
        centred, size = _centred(middle, spokes)
        gathered = _gather(centred / size[:, None, None], votes).mT @ blur  # [B,5,SPOKES·RADII]
        cells = torch.einsum("bwsr,swo->bsor", gathered.unflatten(2, (SPOKES, RADII)), slants)
        # Dividing by the ink nearby keeps busy parts from drowning out plain ones.
        ink = cells.clamp_(min=0).mean(2, keepdim=True)
        cells = (cells / (ink + ink.mean((1, 3), keepdim=True)).clamp(min=1e-30)).sqrt()
        rounded = F.normalize(cells.flatten(1)).mul_(FIELD_SCALE).round_().clamp_(max=127)
        share = (off_main * SHARE_STEPS).round() / SHARE_STEPS
        return Field(rounded.to(torch.int8).view(cells.shape), share, size)

    tiles = tile_results(describe, len(points), 640 * (points.shape[1] + most), points.device)
    return Field(*map(torch.cat, zip(*tiles, strict=True)))


def _centred(z: Tensor, spokes: Tensor) -> tuple[Tensor, Tensor]:
    """complex [B,P] -> [B,P,2] and the size [B], by the convex hull, which holes cannot move."""
    points = torch.view_as_real(z)
    support = (points @ spokes.T).amax(1)  # [B,SPOKES]
    centre = support @ spokes * (2 / SPOKES)  # Steiner's point
    size = (support - centre @ spokes.T).pow(6).mean(1).pow(1 / 6).clamp(min=1)
    return points - centre[:, None], size


def _gather(points: Tensor, votes: Tensor) -> Tensor:
    """Share each point's votes [B,P,W] among the four nodes around it: [B,NODES²,W]."""
    place = (points / NODE_SPACING + NODES // 2).clamp(0, NODES - 1)
    low = place.floor().clamp(max=NODES - 2)
    node = torch.stack([low, low + 1], 2)  # [B,P,2,2]: either side, then x and y
    x, y = (1 - (node - place[:, :, None]).abs()).unbind(3)
    index = (node[..., 1, None] * NODES + node[..., None, :, 0]).long().flatten(1)  # [B,4P]
    shared = ((y[..., None] * x[..., None, :])[..., None] * votes[:, :, None, None]).flatten(1, 3)
    grid = votes.new_zeros(len(votes), NODES**2, votes.shape[2])
    return grid.scatter_add_(1, index[..., None].expand_as(shared), shared)


@cache
def plan(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Spokes [S,2], the map from nodes to cells [NODES²,S·RADII], and to slants [S,5,SLANTS]."""
    angle = torch.arange(SPOKES, dtype=torch.float64) * (2 * math.pi / SPOKES)
    spokes = torch.stack([angle.cos(), angle.sin()], 1)
    radii = (torch.arange(RADII, dtype=torch.float64) + 0.5) * (REACH / (RADII - 0.5))
    line = (torch.arange(NODES, dtype=torch.float64) - NODES // 2) * NODE_SPACING
    offsets = (
        torch.cartesian_prod(line, line).flip(1)[:, None, None] - spokes[:, None] * radii[:, None]
    )
    # Inner cells overlap more, so each counts for less.
    blur = (offsets.square().sum(3) / (-2 * BLUR**2)).exp() * radii.sqrt()
    slant = angle[:, None] + torch.arange(SLANTS, dtype=torch.float64) * (math.pi / SLANTS)
    waves = [torch.ones_like(slant)]
    for nth, gain in enumerate(TUNING, 1):
        waves += [gain * (2 * nth * slant).cos(), gain * (2 * nth * slant).sin()]
    return spokes.to(device), blur.flatten(1).to(device), torch.stack(waves, 1).to(device)
