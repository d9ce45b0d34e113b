"""The min rule: any method, given a second look at both shapes after a disk closing."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpushape.geometry.closing import HULL_AREA, close_outlines
from gpushape.geometry.lattice import lattice_points, pack
from gpushape.geometry.resample import resample
from gpushape.methods.method import Descriptors, Method

_SMOOTHING = 4  # passes over the closed outline, whose pixel steps would shake the tangents


@dataclass(frozen=True)
class WithClosing(Method):
    """min(base(shapes), alpha · base(closed shapes)). The defaults over `idsc` are `pmms`."""

    base: Method
    radius: int = 4
    times: int = 4
    alpha: float = 1.9

    def closed(self, steps: Tensor) -> Tensor:
        """The packed outlines of the closed shapes."""
        points = close_outlines(lattice_points(steps), self.radius, self.times, HULL_AREA).points
        for _ in range(_SMOOTHING):
            points = (points.roll(1, 1) + points.roll(-1, 1)) / 4 + points / 2
        return pack(resample(points)).steps

    def describe(self, steps: Tensor) -> Descriptors:
        plain, closed = self.base.describe(steps), self.base.describe(self.closed(steps))
        return Descriptors(*plain.parts, *closed.parts)

    def rescore(self, a: Descriptors, b: Descriptors, candidates: Tensor) -> Tensor:
        pairs = zip(_halves(a), _halves(b), strict=True)
        plain, closed = (self.base.rescore(*pair, candidates) for pair in pairs)
        return torch.minimum(plain, self.alpha * closed)

    def distances(self, a: Descriptors, b: Descriptors) -> Tensor:
        first = _halves(a)
        plain, closed = map(self.base.distances, first, first if b is a else _halves(b))
        return torch.minimum(plain, closed.mul_(self.alpha), out=plain)


def _halves(shapes: Descriptors) -> tuple[Descriptors, Descriptors]:
    middle = len(shapes.parts) // 2
    return Descriptors(*shapes.parts[:middle]), Descriptors(*shapes.parts[middle:])
