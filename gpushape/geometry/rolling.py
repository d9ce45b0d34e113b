"""Closing and opening an outline by rolling a disk along it.

This is the outer boundary of `geometry.close`, found without drawing a mask: it has no pixel grid,
so it is cheaper and turns and mirrors exactly with the shape.
"""

import math
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_tiles
from gpushape.geometry.angles import TURN, cross, direction, dot

ARC_STEPS = 1024  # entries in the table of half arcs
GAP_BITS = 8  # a limit is one int32: an angle, then how many points away its cause lies
GAP_MASK = (1 << GAP_BITS) - 1
FREE = TURN << GAP_BITS  # no limit
SLACK = 64  # angle units; covers rounding, which could make the disk miss its last point of contact
FEWEST = 8  # an opening that keeps less than one point in this many is ignored
TIGHTEST = 0.26  # of (radius / chord)², so that an arc stays under a half circle


@accelerated("rolling", lambda points, _: 1.4e-8 * len(points) * points.shape[1] ** 2)
def roll_disk(points: Tensor, radius: Tensor) -> Tensor:
    """Lattice points [B,n,2] -> the float64 polygon that a disk of `radius` [B] leaves of each.

    A positive radius rolls outside and fills gaps. A negative one rolls inside and trims strands.
    """

    def roll(tile: slice) -> Tensor:
        kept = _kept(points[tile], radius[tile], *_pivots(points[tile], radius[tile]))
        return _with_arcs(points[tile], kept, radius[tile])

    return map_tiles(roll, len(points), 96 * points.shape[1] ** 2, points.device)


def _pivots(points: Tensor, radius: Tensor) -> tuple[Tensor, Tensor]:
    """The limits [B,n] to how far a disk that touches each point can tip ahead, and back."""
    index = torch.arange(points.shape[1], dtype=torch.int32, device=points.device)
    gap = (index - index[:, None]) % len(index)
    chord = points[:, None] - points[:, :, None]
    tangent = (points.roll(-1, 1) - points.roll(1, 1))[:, :, None]
    along, squared = dot(tangent, chord), dot(chord, chord)
    bearing = direction(cross(chord, tangent) * radius.sign().int()[:, None, None], along.abs())
    place = (squared * table_scale(radius)[:, None, None]).clamp_(max=ARC_STEPS).int()
    angle = (bearing - half_arcs(points.device)[place]) << GAP_BITS
    near = (squared > 0) & (place < ARC_STEPS)
    # At a sharp tip the tangent may lean past a neighbour, which still stops the disk.
    ahead = (angle + gap).where(near & ((along >= 0) | (gap == 1)), FREE).amin(2)
    back = (angle + gap.T).where(near & ((along <= 0) | (gap.T == 1)), FREE).amin(2)
    return ahead, back


def _kept(points: Tensor, radius: Tensor, ahead: Tensor, back: Tensor) -> Tensor:
    """bool [B,n]. Where the disk fits, it bridges the arcs up to the points that stop it."""
    n = points.shape[1]
    index = torch.arange(n, device=points.device)
    fits = (ahead >> GAP_BITS) + (back >> GAP_BITS) >= -SLACK
    span = (torch.cat([ahead, back], 1) & GAP_MASK).long() * fits.repeat(1, 2)
    first = torch.cat([index.expand_as(ahead), (index - span[:, n:]) % n], 1)  # [B,2n]
    last = first + span

    # A bridge cuts the shape in two. Only the part with less area may go.
    twice = points.repeat(1, 2, 1).long()
    swept = F.pad(cross(twice[:, :-1], twice[:, 1:]).cumsum(1), (1, 0))
    ends = (twice.gather(1, end[..., None].expand(-1, -1, 2)) for end in (last, first))
    part = swept.gather(1, last) - swept.gather(1, first) + cross(*ends)
    bridged = ((span > 1) & (part.abs() < (swept[:, n, None] - part).abs())).long()
    marks = swept.new_zeros(len(points), 2 * n + 1)
    marks.scatter_add_(1, first + 1, bridged).scatter_add_(1, last, -bridged)
    kept = marks[:, :-1].cumsum(1).view(-1, 2, n).sum(1) == 0
    return kept | (kept.sum(1) < torch.where(radius > 0, 3, n // FEWEST))[:, None]


def table_scale(radius: Tensor) -> Tensor:
    """The float32 factor from a squared distance to its place in `half_arcs`."""
    return (radius.square().reciprocal() * (ARC_STEPS / 4)).float()


@cache
def half_arcs(device: torch.device) -> Tensor:
    """A point at distance d blocks the disk's centre within arccos(d / 2r) of its own bearing."""
    share = (torch.arange(ARC_STEPS + 1, dtype=torch.float64, device="cpu") + 0.5) / ARC_STEPS
    return (share.clamp(max=1).sqrt().acos() * TURN / (2 * math.pi)).round().int().to(device)


def _with_arcs(points: Tensor, kept: Tensor, radius: Tensor) -> Tensor:
    """Move the points that are not kept onto the disk's arc between their kept neighbours."""
    n = points.shape[1]
    index = torch.arange(n, device=points.device)
    both = torch.stack([kept, kept.flip(1)])
    latest = torch.where(both, index, -n).cummax(2).values
    since = index - latest.maximum(latest[..., -1:] - n)
    behind, before = since[0], since[1].flip(1)  # steps back and ahead to a kept point

    z = torch.view_as_complex(points.double())
    start = z.gather(1, (index - behind) % n)
    chord = z.gather(1, (index + before) % n) - start
    share = behind.double() / (behind + before).clamp(min=1)
    squared = (chord.real.square() + chord.imag.square()).clamp(min=1)
    reach = (radius[:, None].square() / squared).clamp(min=TIGHTEST)
    sag = (reach - (share - 0.5).square()).sqrt() - (reach - 0.25).sqrt()
    # `sag` and `share` are in units of the chord.
    return torch.view_as_real(start + chord * torch.complex(share, sag * radius.sign()[:, None]))
