"""Why two shapes are as far apart as they are."""

import cmath
import math
from dataclasses import dataclass, replace
from typing import Literal, Unpack, overload

import torch
from torch import Tensor

from gpushape.descriptors.views import view_sources
from gpushape.errors import InputError
from gpushape.geometry import POINTS, Contours, Shapes
from gpushape.geometry.lattice import as_complex
from gpushape.io.memory import AnyShapes, contours_of, take
from gpushape.io.partial import PieceOptions
from gpushape.matching.alignment import Correspondence
from gpushape.methods.accurate import Accurate
from gpushape.methods.contexts import ShapeContexts
from gpushape.methods.cued import WithCues
from gpushape.methods.method import Method
from gpushape.methods.model import ModelLike, as_model
from gpushape.methods.named import get_method
from gpushape.methods.pieces import PieceComparison, compare_piece, piece_invariance
from gpushape.options import Flags


@dataclass(frozen=True)
class Comparison:
    """The second shape lands on the first when mirrored (y → -y) if need be, turned and scaled."""

    distance: float
    view: str  # the view of the main rings that aligned best
    view_distances: dict[str, float]  # each view's cost, with its penalty
    field_distance: float  # between the whole shapes' edge fields, at their best turn
    embedding_distance: float
    margin_factor: float  # what the fine detail multiplies the distance by
    mirrored: bool
    rotation: float  # degrees from the x axis towards the y axis
    scale: float
    first_rings: list[Tensor]  # those that were compared, each [P,2]
    second_rings: list[Tensor]  # laid over the first's
    pairs: Tensor  # int64 [M,2]: corresponding points of `first` and `second`

    @property
    def first(self) -> Tensor:
        return self.first_rings[0]

    @property
    def second(self) -> Tensor:
        return self.second_rings[0]


@overload
def compare(
    a: AnyShapes | Shapes,
    b: AnyShapes | Shapes,
    method: str | Method = ...,
    *,
    model: ModelLike = ...,
    partial: Literal[False] = ...,
    **flags: Unpack[Flags],
) -> Comparison: ...


@overload
def compare(
    a: AnyShapes | Shapes,
    b: AnyShapes | Shapes,
    method: str | Method = ...,
    *,
    model: ModelLike = ...,
    partial: Literal[True],
    **flags: Unpack[Flags],
) -> PieceComparison: ...


def compare(
    a: AnyShapes | Shapes,
    b: AnyShapes | Shapes,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    partial: bool = False,
    **flags: Unpack[Flags],
) -> Comparison | PieceComparison:
    """Explains a match: the distance between two shapes, and how the second lies on the first.

    The distance is by `method`. `sc` and `idsc` pair the points themselves; the rest of the
    explanation comes from `accurate`. With `partial`, the first is a piece of the second.

    >>> why = compare(masks[0], masks[0].flip(0))
    >>> why.distance, why.mirrored
    (0.0, True)
    """
    learned = as_model(model)
    chosen = get_method(method, learned, **flags)
    a, b = _single(a, "first", partial), _single(b, "second", False)
    if partial:
        return compare_piece(a, b, piece_invariance(chosen, learned))
    (first, first_rings), (second, second_rings) = _packed(a), _packed(b)
    both = Shapes.cat([first, second.to(first.device)])
    whole = "rings" in chosen.sees and learned.format > 1 and not chosen.invariance.outer_only
    shapes = both if whole else both.outer()
    accurate = Accurate(learned, chosen.invariance)
    described = accurate.describe(shapes)
    own = described if chosen == accurate else chosen.describe(shapes)
    only = shapes.steps.new_zeros(1, 1, dtype=torch.int64)

    pair = accurate.evidence(described[:1], described[1:], only)
    costs = pair.costs.flatten() * pair.costs.new_tensor(learned.weights.outline.penalties)
    penalised = dict(zip(learned.aligning.views, costs.tolist(), strict=True))
    view = min(penalised, key=penalised.__getitem__)
    field = accurate.turns(described[1:], described[:1], only)
    rings = [
        [as_complex(ring).to(both.device) for ring in (found if whole else found[:1])]
        for found in (first_rings, second_rings)
    ]

    if chosen.invariance.upright or len(rings[0]) + len(rings[1]) > 2:
        # A disc or a frame aligns at any turn, so the pose is the field's.
        mirrored, fixed = bool(field.mirrored), chosen.invariance.upright
        ours, theirs = as_complex(shapes.frame[:, 2:]).angle().tolist()
        turn = 0 if fixed else float(field.turn) + ours + (theirs if mirrored else -theirs)
        moving = [ring.conj() if mirrored else ring for ring in rings[1]]
        factor, shift = _settled(torch.cat(moving), torch.cat(rings[0]), turn, fixed)
        nearest = (rings[0][0][:, None] - (moving[0] * factor + shift)).abs().argmin(1)
        pairs = torch.stack([torch.arange(POINTS, device=nearest.device), nearest])
    else:
        if isinstance(
            plain := chosen.base if isinstance(chosen, WithCues) else chosen, ShapeContexts
        ):
            view, found = (
                "plain",
                plain.align(plain.describe(shapes[:1]), plain.describe(shapes[1:])),
            )
        else:
            found = accurate.align(described[:1], described[1:], list(penalised).index(view))
        mirrored, pairs = bool(found.side[0]), _paired_points(found, shapes, view)
        moving = [rings[1][0].conj() if mirrored else rings[1][0]]
        factor, shift = _similarity(moving[0][pairs[1]], rings[0][0][pairs[0]])

    return Comparison(
        distance=float(chosen.rescore(own[:1], own[1:], only)),
        view=view,
        view_distances=penalised,
        field_distance=float(field.distance),
        embedding_distance=float(pair.fast),
        margin_factor=float(learned.weights.margin.factor(pair)),
        mirrored=mirrored,
        rotation=math.degrees(cmath.phase(factor)),
        scale=abs(factor),
        first_rings=list(map(torch.view_as_real, rings[0])),
        second_rings=[torch.view_as_real(ring * factor + shift) for ring in moving],
        pairs=pairs.T,
    )


def _single(shape: AnyShapes | Shapes, which: str, is_piece: bool) -> Contours | Shapes:
    if isinstance(shape, Shapes):
        given: Contours | Shapes = shape
    else:
        given = take(shape, PieceOptions()).contours if is_piece else contours_of(shape)
    if len(given) != 1:
        raise InputError(f"compare takes one shape a side, but the {which} has {len(given)}")
    if not given.valid[0]:
        raise InputError(f"the {which} shape is empty")
    return given


def _packed(given: Contours | Shapes) -> tuple[Shapes, list[Tensor]]:
    """The shape, without the codes that an index gave it, and its rings."""
    packed = given if isinstance(given, Shapes) else Shapes.of(given)
    return replace(packed, codes=None, outer_codes=None), given.rings()[0]


def _paired_points(found: Correspondence, shapes: Shapes, view: str) -> Tensor:
    """int64 [2,M]: the points of both main rings that the places of a view came from."""
    partner = found.partner[0]
    places = torch.stack([torch.arange(len(partner), device=partner.device), partner])
    places = places[:, partner >= 0] if (partner >= 0).sum() > 2 else places[:1].repeat(2, 1)
    if found.side[0]:
        places[0] = len(partner) - 1 - places[0]
    on_view = ((places + 0.5) * (POINTS / len(partner))).round().long() % POINTS
    return view_sources(shapes.lattice(), view).gather(1, on_view)


def _settled(source: Tensor, target: Tensor, turn: float, fixed: bool) -> tuple[complex, complex]:
    """Like `_similarity`, for points that are not paired, starting from a turn."""
    factor = cmath.rect(float(target.std() / source.std()), turn)
    shift = complex(target.mean() - factor * source.mean())
    for _ in range(12):
        gaps = (target[:, None] - (source * factor + shift)).abs()
        s, t = (
            torch.cat([source, source[gaps.argmin(1)]]),
            torch.cat([target[gaps.argmin(0)], target]),
        )
        factor, shift = _similarity(s, t, fixed)
    return factor, shift


def _similarity(source: Tensor, target: Tensor, upright: bool = False) -> tuple[complex, complex]:
    """target ≈ factor · source + shift, by least squares that discounts the worst pairs."""
    weights = torch.ones_like(source.real)
    for _ in range(4):
        weights = weights / weights.sum()
        origin, goal = (weights * source).sum(), (weights * target).sum()
        s, t = source - origin, target - goal
        factor = (weights * t * s.conj()).sum() / (weights * s.abs().square()).sum()
        factor = factor.abs() if upright else factor
        miss = (t - factor * s).abs()
        weights = 1 / (1 + (miss / (2 * miss.median() + 1e-9 * t.abs().max())).square())
    return complex(factor), complex(goal - factor * origin)
