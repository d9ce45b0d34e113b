"""The min rule: any method, given a second look at both shapes after a disk closing."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpushape.geometry.closing import HULL_AREA, close_outlines
from gpushape.geometry.lattice import lattice_points, pack
from gpushape.methods.method import Descriptors, Method


@dataclass(frozen=True)
class WithClosing(Method):
    """min(base(shapes), alpha · base(closed shapes)). The defaults over `idsc` are `pmms`."""

    base: Method
    radius: int = 16
    times: int = 1
    alpha: float = 1.7

    def describe(self, steps: Tensor) -> Descriptors:
        closed = close_outlines(lattice_points(steps), self.radius, self.times, HULL_AREA)
        return Descriptors(
            *self.base.describe(steps).parts, *self.base.describe(pack(closed).steps).parts
        )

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
