"""The margin: how sharply an outline turns over very short arcs, such as a leaf's teeth.

200 points lose this, so it is taken while the whole boundary is at hand.
"""

import math
from functools import cache

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_tiles
from gpushape.geometry.angles import TURN, cross, direction, dot
from gpushape.geometry.sampling import sample_rings

MARGIN_POINTS = 1000
SPANS = (2, 3, 5, 8)  # in those points, from an angle's corner to its ends
STRIDE = 2  # between corners
BINS = 20
WIDEST = 1.6  # of the signed square root of an angle
VOTE_BITS = 8  # a vote is split between two bins, in 2**8 shares
SHARE = STRIDE / (MARGIN_POINTS << VOTE_BITS)  # one of those, among all of a histogram's
PRECISION = 1 << 24  # the product of two straight arms, as an integer


@accelerated("margin", lambda vertices, bounds, stride: 1.5e-4 * len(bounds), ("cpu",))
def sample_with_margins(
    vertices: Tensor, bounds: Tensor, stride: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """As `sample_rings`, with every so many of the margin's points, and then the margins."""
    samples, area, perimeter = sample_rings(vertices, bounds, MARGIN_POINTS)
    return samples[:, ::stride].contiguous(), area, perimeter, margins(samples, perimeter)


def margins(points: Tensor, perimeter: Tensor) -> Tensor:
    """Even points float64 [B,1000,2] -> int8 [B,80]: root histograms, whatever the pose."""
    unit = (MARGIN_POINTS / 4 / perimeter).nan_to_num(posinf=0)  # smoothing multiplies by 4
    votes = margin_votes(points, unit).double() * SHARE
    return votes.sqrt_().mul_(127).round_().to(torch.int8).flatten(1)


def margin_votes(points: Tensor, unit: Tensor) -> Tensor:
    """int32 [B,spans,BINS], given the factor [B] that makes a smoothed step 1 long."""
    corners = torch.arange(0, MARGIN_POINTS, STRIDE, device=points.device)
    spans = torch.tensor(SPANS, device=points.device)[:, None]
    scale = PRECISION / spans.double().square()

    def count(tile: slice) -> Tensor:
        z = (points[tile] - points[tile, :1]) * unit[tile, None, None]
        z = z.roll(1, 1) + 2 * z + z.roll(-1, 1)
        corner = z[:, None, ::STRIDE]
        back, ahead = (
            corner - z[:, corners - spans],
            z[:, (corners + spans) % MARGIN_POINTS] - corner,
        )
        x, y = ((product(back, ahead) * scale).round_().int() for product in (dot, cross))
        place = bin_places(points.device)[direction(x, y) + TURN // 2]
        low, past = (place >> VOTE_BITS).long(), place & ((1 << VOTE_BITS) - 1)
        votes = past.new_zeros(len(z), len(SPANS), BINS + 1)
        votes.scatter_add_(2, low, (1 << VOTE_BITS) - past).scatter_add_(2, low + 1, past)
        return votes[..., :BINS]

    return map_tiles(count, len(points), 256 * MARGIN_POINTS, points.device)


@cache
def bin_places(device: torch.device) -> Tensor:
    """int32 [TURN+1]: where among the bins each angle from -TURN/2 up lies."""
    angle = torch.linspace(-math.pi, math.pi, TURN + 1, dtype=torch.float64, device="cpu")
    share = (angle.abs().sqrt().copysign(angle) / WIDEST).clamp(-1, 1) / 2 + 0.5
    return (share * ((BINS - 1) << VOTE_BITS)).round().int().to(device)
