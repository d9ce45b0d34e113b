"""`pmms`, and its second look at both shapes after a closing, for any other method."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.geometry import Shapes, as_contours
from gpushape.geometry.closing import HULL_AREA, close_outlines
from gpushape.geometry.lattice import as_complex
from gpushape.methods.contexts import idsc
from gpushape.methods.method import Wrapping
from gpushape.methods.model import Model
from gpushape.options import Invariance

_SMOOTHING = 4  # passes over the closed outline, whose pixel steps would shake the tangents


@dataclass(frozen=True)
class PlainAndClosed(Columns):
    plain: Columns
    closed: Columns


@dataclass(frozen=True)
class WithClosing(Wrapping[PlainAndClosed]):
    """Makes a method forgive narrow cuts: min(base(shapes), alpha · base(closed shapes)).

    >>> forgiving = WithClosing(gpushape.methods.get_method("apbap"), radius=2, alpha=1.5)
    >>> gpushape.pairwise(masks, method=forgiving).shape
    torch.Size([8, 8])
    """

    radius: int = 4
    times: int = 4
    alpha: float = 1.9

    def closed(self, shapes: Shapes) -> Shapes:
        points = close_outlines(shapes.lattice(), self.radius, self.times, HULL_AREA).points
        for _ in range(_SMOOTHING):
            points = (points.roll(1, 1) + points.roll(-1, 1)) / 4 + points / 2
        # It lies on the first lattice, which its frame must allow for.
        closed = Shapes.of(as_contours(points, margin=False))
        unit = as_complex(closed.frame[:, 2:]) * as_complex(shapes.frame[:, 2:])
        origin = shapes.placed(closed.frame[:, None, :2])[:, 0]
        return replace(closed, frame=torch.cat([origin, torch.view_as_real(unit)], 1))

    def describe(self, shapes: Shapes) -> PlainAndClosed:
        return PlainAndClosed(self.base.describe(shapes), self.base.describe(self.closed(shapes)))

    def rescore(self, a: PlainAndClosed, b: PlainAndClosed, candidates: Tensor) -> Tensor:
        closed = self.base.rescore(a.closed, b.closed, candidates)
        return torch.minimum(self.base.rescore(a.plain, b.plain, candidates), self.alpha * closed)

    def distances(self, a: PlainAndClosed, b: PlainAndClosed) -> Tensor:
        plain, closed = (
            self.base.distances(a.plain, b.plain),
            self.base.distances(a.closed, b.closed),
        )
        return torch.minimum(plain, closed.mul_(self.alpha), out=plain)


def pmms(model: Model, invariance: Invariance) -> WithClosing:
    return WithClosing(idsc(model, invariance))
