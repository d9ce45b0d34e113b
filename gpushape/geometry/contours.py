"""What tracing gives: outlines in their sources' coordinates, with their measures."""

from dataclasses import dataclass

from torch import Tensor

from gpushape.compute.columns import Columns

POINTS = 200


@dataclass(frozen=True)
class Contours(Columns):
    """Outlines sampled evenly by arc length, with measures of the shapes that they came from.

    Points are (x, y) with pixel centres at integers. They start at the point farthest from the
    outline's centroid and run so that the signed area is positive.

    >>> gpushape.trace(masks)[:3].points.shape
    torch.Size([3, 200, 2])
    """

    points: Tensor  # float64 [B,n,2]; zeros where not valid
    valid: Tensor  # bool [B]; False for an empty mask or an outline without area
    area: Tensor  # float64 [B]; for a mask, the pixels of its largest object
    perimeter: Tensor  # float64 [B]
    holes: Tensor  # int64 [B]
    parts: Tensor  # int64 [B]; objects in the mask that are more than specks
    touches_border: Tensor  # bool [B]
