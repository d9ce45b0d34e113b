"""Choosing `apbap`'s scales from labelled shapes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gpushape.descriptors.angular import Scale, all_scales
from gpushape.geometry import Shapes
from gpushape.matching.selection import select_forward, z_scored
from gpushape.methods.angular import Angular

PAPER_SCALES = all_scales(["AP", "BAP2", "BAP4", "BAP6", "BAP8"])
MOST_SHAPES = 1500  # every scale's matrix is held at once: 1.4 GB for these


def scale_distances(shapes: Shapes, scale: Scale) -> Tensor:
    """χ² at one scale between all shapes, or their mirror images if nearer."""
    method = Angular((scale,), (1.0,))
    described = method.describe(shapes)
    return method.distances(described, described)


class ScaleSearch:
    """Each scale's distance matrix, computed once for any number of selections."""

    def __init__(self, shapes: Shapes, scales: Sequence[Scale] = PAPER_SCALES) -> None:
        self.scales, self.deviations = list(scales), [1.0] * len(scales)
        self.matrices = shapes.steps.new_empty(
            len(scales), len(shapes), len(shapes), dtype=torch.int16
        )
        for row, scale in enumerate(scales):
            self.matrices[row], self.deviations[row] = z_scored(scale_distances(shapes, scale))

    def select(
        self, labels: Tensor, members: Tensor | None = None, among: Sequence[Scale] | None = None
    ) -> Angular:
        """The scales that best retrieve `members`' classes, in the order that they were chosen."""
        rows = [self.scales.index(scale) for scale in among or self.scales]
        chosen = select_forward(self.matrices, rows, labels, members)
        return Angular(
            tuple(self.scales[row] for row in chosen), tuple(self.deviations[row] for row in chosen)
        )
