"""How well a piece lies on a shape. Lengths are in the piece's RMS radii.

The constants were tuned on cuts of MPEG-7, Swedish Leaf, icons and buildings.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.matching.bodies import dot
from gpushape.matching.settling import Gaps, Probes, slopes

TOLERANCE = 0.03  # a wider gap counts for nothing
_FINEST = 0.002  # a narrower gap counts fully
_PLAIN = 0.003  # a fit that is less firm loses much of its worth
_SPECK = 3  # pixels: at this radius a fit counts half, since its form is mostly theirs
_SMOOTHING = 5  # points


def fits_of(probes: Probes, gaps: Gaps, pixel: float) -> Tensor:
    """[N,H], from 0 to 1. A point earns as much each time that its gap halves."""
    squares = _squares(probes, gaps, TOLERANCE) + (finest := (_FINEST / TOLERANCE) ** 2)
    credit = (squares.log() / math.log(finest)).clamp(min=0) * probes.weights
    firmness = _firmness(probes, gaps.tangents, credit)
    worth = firmness * (firmness.square() + _PLAIN**2).rsqrt() / (1 + (_SPECK * pixel) ** 2)
    return credit.sum(2).clamp(max=1) * worth


def shares_of(probes: Probes, gaps: Gaps, tolerances: Tensor) -> Tensor:
    """[N,H]: the weight of the points that lie within each pose's tolerance [N,H]."""
    near = _squares(probes, gaps, tolerances[..., None]) < 1
    return (near * probes.weights).sum(2).clamp(max=1)


def _squares(probes: Probes, gaps: Gaps, unit: Tensor | float) -> Tensor:
    """[N,H,P]: averaged along the outline, so that merely crossing the shape's earns nothing."""
    squares = ((gaps.across.square() + gaps.beyond.square()) / unit**2).clamp(max=4)
    squares = squares.where(dot(gaps.tangents, probes.tangents) > 0, 4)
    return F.avg_pool1d(squares, _SMOOTHING, 1, _SMOOTHING // 2, count_include_pad=False)


def _firmness(probes: Probes, tangents: Tensor, credit: Tensor) -> Tensor:
    """[N,H]: the least that a small change of pose takes the fitting points off the outline.

    A line, an arc or a lone corner can slide or grow in place, so its fit is no evidence. The two
    outlines' directions are multiplied, so that the roughness of one does not pass for detail.
    """
    weights = credit / credit.sum(2, keepdim=True).clamp(min=1e-9)
    points = probes.points - (weights * probes.points).sum(2, keepdim=True)
    points = points * (weights * dot(points, points)).sum(2, keepdim=True).clamp(min=1e-9).rsqrt()
    ours, theirs = slopes(points, probes.tangents.expand_as(points)), slopes(points, tangents)
    system = ((ours * weights[..., None]).mT @ theirs).nan_to_num()
    return torch.linalg.eigvalsh((system + system.mT) / 2)[..., 0].clamp(min=0)
