"""The batch of outlines that every later stage starts from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

POINTS = 200


@dataclass(frozen=True)
class Contours:
    """Outlines sampled evenly by arc length, with measures of the shapes that they came from.

    Points are (x, y) with pixel centres at integers. They start at the point farthest from the
    outline's centroid and run so that the signed area is positive.
    """

    points: Tensor  # float64 [B,n,2]; zeros where not valid
    valid: Tensor  # bool [B]; False for an empty mask or an outline without area
    area: Tensor  # float64 [B]; for a mask, the pixels of its largest object
    perimeter: Tensor  # float64 [B]
    holes: Tensor  # int64 [B]
    parts: Tensor  # int64 [B]; objects in the mask that are more than specks
    touches_border: Tensor  # bool [B]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> Self:
        """Some rows, still as a batch."""
        chosen = [int(rows)] if isinstance(rows, int) or getattr(rows, "ndim", 1) == 0 else rows
        return self._map(lambda field: field[chosen])

    def to(self, device: torch.device | str) -> Self:
        return self._map(lambda field: field.to(device))

    @classmethod
    def cat(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        return cls(*map(torch.cat, zip(*(vars(batch).values() for batch in batches), strict=True)))

    def _map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(function, vars(self).values()))
