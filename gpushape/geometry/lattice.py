"""Outlines on an integer lattice: the form in which shapes are stored and described.

A shape is turned and scaled to a standard pose, then rounded to a lattice so fine that a step
between samples is about 126 units. Everything after that is integer arithmetic, which gives the
same descriptors on every device, from a kernel or a definition, and from a file or an index.
"""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.geometry.sampling import resample_batch

# The longest step before rounding. It fits int8, and is no round number, so that the corners of
# regular figures do not land halfway between lattice points.
STEP = 125.7137


def lattice_points(steps: Tensor) -> Tensor:
    """int8 [B,n,2] -> int32 [B,n,2], starting at the origin."""
    return steps.cumsum(1, dtype=torch.int32) - steps


def to_lattice(polygons: Tensor, points: int) -> Tensor:
    """Polygons [B,P,2] -> `points` evenly spaced lattice points, int32 [B,points,2]."""
    return lattice_points(to_steps(resample_batch(polygons, points))[0])


def subsample(points: Tensor, count: int) -> Tensor:
    """int32 [B,n,2] -> [B,count,2], half a step off the start so that mirroring is reversal."""
    length = points.shape[1]
    place = torch.arange(1, 2 * count, 2, device=points.device) * length
    on, past = place // (2 * count), (place % (2 * count))[:, None]
    mixed = points[:, on] * (2 * count - past) + points[:, (on + 1) % length] * past
    return (mixed.abs() + count).div(2 * count, rounding_mode="trunc").mul(mixed.sign()).int()


@accelerated("lattice", lambda points: 1e-8 * points.numel(), ("cpu",))
def to_steps(points: Tensor) -> tuple[Tensor, Tensor]:
    """Evenly spaced points [B,n,2] -> the `steps` and `frame` of `Shapes`."""
    z = as_complex(points)
    origin = z[:, :1]
    z = z - origin
    edges = torch.view_as_real(z.roll(-1, 1) - z).square()
    longest = (edges[..., 0] + edges[..., 1]).amax(1, keepdim=True).sqrt()
    inward = z.mean(1, keepdim=True)
    unit = inward.sgn().where(inward != 0, 1) * longest.where(longest > 0, 1) / STEP
    rounded = torch.view_as_real(z * unit.reciprocal()).round_()
    steps = (rounded.roll(-1, 1) - rounded).to(torch.int8)
    return steps, torch.view_as_real(torch.cat([origin, unit], 1)).flatten(1)


def as_complex(points: Tensor) -> Tensor:
    return torch.complex(*points.double().unbind(-1))
