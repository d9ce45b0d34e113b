"""A margin as a code in which a mask's staircase counts for little."""

import torch
from torch import Tensor

from gpushape.descriptors.projection import Projection, to_int8
from gpushape.descriptors.whitening import evened, second_moments, whitening
from gpushape.geometry import POINTS, Shapes, rasterize, resample, trace
from gpushape.geometry.generate import Dice
from gpushape.geometry.lattice import STEP
from gpushape.geometry.margin import BINS, SPANS

COARSE = 300  # pixels round a mask whose margin is as much staircase as shape
RIDGE = 2  # added to the variance between drawings of one shape, in units of its mean
_RADII = (50, 350)  # pixels, of the drawings that are learned from


def margin_codes(shapes: Shapes, projection: Projection | None) -> tuple[Tensor, Tensor]:
    """Codes int8 [B,80], and how far each can be trusted: float64 [B], 0 if it is not known."""
    if projection is None or shapes.margin is None:
        unknown = shapes.steps.new_zeros(len(shapes), len(SPANS) * BINS)
        return unknown, torch.zeros_like(shapes.frame[:, 0])
    x, y = shapes.frame[:, 2:].T
    rounds = (x * x + y * y).sqrt() * (POINTS * STEP / COARSE)
    sharpness = (1 - (1 + rounds * rounds * rounds).reciprocal()).where(shapes.pixelated, 1)
    return to_int8(projection(shapes.margin)), sharpness * shapes.has_margin


def learn_margin(outlines: Tensor, generator: torch.Generator) -> Projection:
    """Shrinks what changes when outlines [B,P,2] are drawn at other sizes and angles."""
    first, *others = (
        contours.margin.double()
        for contours in (
            *(trace(_drawn(outlines, generator)) for _ in range(2)),
            resample(outlines),
        )
        if contours.margin is not None
    )
    within = second_moments(first - torch.stack(others))
    rows = evened(whitening(within, RIDGE), generator)
    return Projection.rounded(rows, torch.zeros_like(first[0]))


def _drawn(outlines: Tensor, generator: torch.Generator) -> list[Tensor]:
    dice = Dice(len(outlines), generator)
    z = torch.view_as_complex(outlines) * dice.heading()
    radii = dice.log_uniform(*_RADII)
    placed = torch.view_as_real(z / z.abs().amax(1, keepdim=True) * radii) + radii[..., None] + 2
    sides = (2 * radii[:, 0] + 5).long().tolist()
    return [rasterize(p, (side, side)) for p, side in zip(placed, sides, strict=True)]
