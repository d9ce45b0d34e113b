"""Angles as integers, so that every device and kernel puts them in the same bins."""

import torch
from torch import Tensor

TURN = 12288  # units in a full circle: 0.0005 radians each

# Angles this close (0.02 radians) count as equal. Straight edges and right angles lie exactly on
# bin edges, where rounding to the lattice (up to 0.016 radians) would otherwise choose the bin.
TOLERANCE = 39


def direction(x: Tensor, y: Tensor) -> Tensor:
    """atan2(y, x) for int32, in (-TURN/2, TURN/2], within 0.003 radians, and exactly odd in y."""
    across, up = x.abs().float(), y.abs().float()
    ratio = across.minimum(up) / across.maximum(up).clamp_(min=1)
    t = ratio.mul_(4096).int()
    angle = t * (1536 + ((4096 - t) * (479 + (130 * t >> 12)) >> 12)) >> 12  # a cubic for arctan
    angle = torch.where(up > across, TURN // 4 - angle, angle)
    angle = torch.where(x < 0, TURN // 2 - angle, angle)
    return torch.where(y < 0, -angle, angle)


def cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def dot(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1]
