"""Why two shapes are as far apart as they are."""

import cmath
import math
from dataclasses import dataclass
from typing import Any, Unpack

import torch
from torch import Tensor

from gpushape.descriptors.views import view_sources
from gpushape.errors import InputError
from gpushape.geometry import POINTS, Contours, Shapes, ShapesLike, as_contours
from gpushape.matching.nearest import code_distances
from gpushape.methods.accurate import Accurate
from gpushape.methods.contexts import ShapeContexts
from gpushape.methods.method import Method
from gpushape.methods.model import ModelLike, as_model
from gpushape.methods.named import get_method
from gpushape.options import Flags


@dataclass(frozen=True)
class Comparison:
    """The second shape lands on the first when mirrored (y → -y) if need be, turned and scaled."""

    distance: float
    view: str  # the view that aligned best
    view_distances: dict[str, float]  # each view's cost, with its penalty
    embedding_distance: float
    mirrored: bool
    rotation: float  # degrees from the x axis towards the y axis
    scale: float
    first: Tensor  # [200,2]
    second: Tensor  # [200,2], laid over the first
    pairs: Tensor  # int64 [M,2]: corresponding points of the first and the second


def compare(
    a: ShapesLike,
    b: ShapesLike,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    **flags: Unpack[Flags],
) -> Comparison:
    """Explains a match: the distance between two shapes, and how the second lies on the first.

    The distance is by `method`. `sc` and `idsc` pair the points themselves; the rest of the
    explanation comes from `accurate`.

    >>> why = compare(masks[0], masks[0].flip(0))
    >>> why.distance, why.mirrored
    (0.0, True)
    """
    first = _single(a, "first")
    both = Contours.cat([first, _single(b, "second").to(first.points.device)])
    shapes, learned = Shapes.of(both), as_model(model)
    chosen = get_method(method, learned, **flags)
    accurate = Accurate.of(learned, chosen.invariance)
    described = accurate.describe(shapes)
    own: Any = described if chosen == accurate else chosen.describe(shapes)
    only = shapes.steps.new_zeros(1, 1, dtype=torch.int64)

    views = learned.fusion.views
    costs = accurate.view_costs(described[:1], described[1:], only).flatten().tolist()
    penalised = {view.name: view.penalty * cost for view, cost in zip(views, costs, strict=True)}
    view = min(penalised, key=penalised.__getitem__)
    if isinstance(chosen, ShapeContexts):
        view, found = "plain", chosen.align(own[:1], own[1:])
    else:
        found = accurate.align(described[:1], described[1:], list(penalised).index(view))

    mirrored, partner = bool(found.side[0]), found.partner[0]
    places = torch.stack([torch.arange(len(partner), device=partner.device), partner])
    places = places[:, partner >= 0] if (partner >= 0).sum() > 2 else places[:1].repeat(2, 1)
    if mirrored:
        places[0] = len(partner) - 1 - places[0]
    on_view = ((places + 0.5) * (POINTS / len(partner))).round().long() % POINTS
    pairs = view_sources(shapes.lattice(), view).gather(1, on_view)

    z, w = torch.view_as_complex(both.points.contiguous())
    w = w.conj().resolve_conj() if mirrored else w
    factor, shift = _similarity(w[pairs[1]], z[pairs[0]])
    return Comparison(
        distance=float(chosen.rescore(own[:1], own[1:], only)),
        view=view,
        view_distances=penalised,
        embedding_distance=float(code_distances(*described.codes.chunk(2))),
        mirrored=mirrored,
        rotation=math.degrees(cmath.phase(factor)),
        scale=abs(factor),
        first=both.points[0],
        second=torch.view_as_real(w * factor + shift),
        pairs=pairs.T,
    )


def _single(shape: ShapesLike, which: str) -> Contours:
    contours = as_contours(shape)
    if len(contours) != 1:
        raise InputError(
            f"compare takes one shape on each side, but the {which} has {len(contours)}"
        )
    if not contours.valid[0]:
        raise InputError(f"the {which} shape is empty")
    return contours


def _similarity(source: Tensor, target: Tensor) -> tuple[complex, complex]:
    """target ≈ factor · source + shift, by least squares that discounts the worst pairs."""
    weights = torch.ones_like(source.real)
    for _ in range(4):
        weights = weights / weights.sum()
        origin, goal = (weights * source).sum(), (weights * target).sum()
        s, t = source - origin, target - goal
        factor = (weights * t * s.conj()).sum() / (weights * s.abs().square()).sum()
        miss = (t - factor * s).abs()
        weights = 1 / (1 + (miss / (2 * miss.median() + 1e-9 * t.abs().max())).square())
    return complex(factor), complex(goal - factor * origin)
