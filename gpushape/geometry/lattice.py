"""Outlines on an integer lattice: the form in which shapes are stored and described.

A shape is turned and scaled to a standard pose, then rounded to a lattice so fine that a step
between samples is about 126 units. Everything after that is integer arithmetic, which gives the
same descriptors on every device, from a kernel or a definition, and from a file or an index.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.tiling import tile_results
from gpushape.geometry.contours import Contours
from gpushape.geometry.resample import resample_batch

# The longest step before rounding. It fits int8, and is no round number, so that the corners of
# regular figures do not land halfway between lattice points.
STEP = 125.7137


class Outlines(NamedTuple):
    """Outlines in 432 bytes each."""

    steps: Tensor  # int8 [B,n,2]: from each point to the next, free of pose; zeros if not valid
    frame: Tensor  # float64 [B,4]: the first point, then the lattice's unit x vector


def pack(contours: Contours) -> Outlines:
    points = contours.points
    tiles = tile_results(lambda tile: _pack(points[tile]), len(points), 1 << 14, points.device)
    return Outlines(*map(torch.cat, zip(*tiles, strict=True)))


def unpack(steps: Tensor, frame: Tensor) -> Tensor:
    """The points float64 [B,n,2] in the coordinates of their source."""
    origin, unit = _complex(frame[:, :2]), _complex(frame[:, 2:])
    return torch.view_as_real(_complex(lattice_points(steps)) * unit[:, None] + origin[:, None])


def lattice_points(steps: Tensor) -> Tensor:
    """int8 [B,n,2] -> int32 [B,n,2], starting at the origin."""
    return steps.cumsum(1, dtype=torch.int32) - steps


def is_valid(steps: Tensor) -> Tensor:
    """[B,n,2] -> bool [B]."""
    return steps.flatten(1).bool().any(1)


def to_lattice(polygons: Tensor, points: int) -> Tensor:
    """Polygons [B,P,2] -> `points` evenly spaced lattice points, int32 [B,points,2]."""
    return lattice_points(_pack(resample_batch(polygons, points)).steps)


def subsample(points: Tensor, count: int) -> Tensor:
    """int32 [B,n,2] -> [B,count,2], half a step off the start so that mirroring is reversal."""
    length = points.shape[1]
    place = torch.arange(1, 2 * count, 2, device=points.device) * length
    on, past = place // (2 * count), (place % (2 * count))[:, None]
    mixed = points[:, on] * (2 * count - past) + points[:, (on + 1) % length] * past
    return (mixed.abs() + count).div(2 * count, rounding_mode="trunc").mul(mixed.sign()).int()


def _pack(points: Tensor) -> Outlines:
    z = _complex(points)
    origin = z[:, :1]
    z = z - origin
    edges = torch.view_as_real(z.roll(-1, 1) - z).square()
    longest = (edges[..., 0] + edges[..., 1]).amax(1, keepdim=True).sqrt()
    inward = z.mean(1, keepdim=True)
    unit = inward.sgn().where(inward != 0, 1) * longest.where(longest > 0, 1) / STEP
    rounded = torch.view_as_real(z * unit.reciprocal()).round_()
    steps = (rounded.roll(-1, 1) - rounded).to(torch.int8)
    return Outlines(steps, torch.view_as_real(torch.cat([origin, unit], 1)).flatten(1))


def _complex(points: Tensor) -> Tensor:
    return torch.complex(*points.double().unbind(-1))
