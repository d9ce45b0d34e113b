"""What tracing gives: outlines in their sources' coordinates, with their measures."""

from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import Ragged

POINTS = 200

Polygons = Ragged[Ragged[Tensor]]  # for each shape its rings, and for each ring its points [2]


@dataclass(frozen=True)
class Contours(Columns):
    """Outlines sampled evenly by arc length, with measures of the shapes that they came from.

    Points are (x, y) with pixel centres at integers. They start at the point farthest from the
    outline's centroid and run so that the signed area is positive.

    >>> gpushape.trace(masks)[:3].points.shape
    torch.Size([3, 200, 2])
    """

    points: Tensor  # float64 [B,n,2]: the main ring, which encloses most; zeros where not valid
    valid: Tensor  # bool [B]; False for an empty mask or an outline without area
    area: Tensor  # float64 [B], of all parts, without their holes
    perimeter: Tensor  # float64 [B], of the main ring
    holes: Tensor  # int64 [B]
    parts: Tensor  # int64 [B]
    touches_border: Tensor  # bool [B]
    others: Polygons  # holes and further parts
    pixelated: Tensor  # bool [B]: whether it is known only to about one unit, a pixel
    margin: Tensor | None  # int8 [B,80]: detail that is finer than the points
    far_corner: Tensor | None = None  # float64 [B,2]: where its picture or crop ends; or inf

    def rings(self) -> list[list[Tensor]]:
        """Each shape's rings [P,2]: the main one, then holes and further parts, largest first."""
        return all_rings(self.points, self.others)


def all_rings(main: Tensor, others: Polygons) -> list[list[Tensor]]:
    rings = iter(torch.split(others.values.values, others.values.counts.tolist()))
    counts = others.counts.tolist()
    return [[first, *islice(rings, n)] for first, n in zip(main, counts, strict=True)]
