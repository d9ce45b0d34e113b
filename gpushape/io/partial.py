"""What reading tells of a piece of a shape: whether it is open, and where its picture ends."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.geometry import Contours, Shapes
from gpushape.options import ReadOptions

FRAME_WIDTH = 0.9  # pixels: an outline that is nearer to the picture's edge runs along it
_NEAR_CORNER = -0.5  # of a picture, whose first pixel has its centre at 0
_HAIRLINE = 2e-5  # the area over the squared perimeter: a few times a ribbon's


@dataclass(frozen=True)
class PieceOptions(ReadOptions):
    """Readers then keep an open curve, as a ring that runs there and back."""

    @classmethod
    def of(cls, options: ReadOptions) -> Self:
        return cls(**vars(options))


@dataclass(frozen=True)
class Cuts(Columns):
    """What is known of how pieces were cut."""

    touches_border: Tensor  # bool [B]
    far_corner: Tensor  # float64 [B,2]: where its picture ends; infinite if that is not known
    is_open: Tensor  # bool [B]

    @classmethod
    def of(cls, pieces: Contours | Shapes, metadata: Sequence[Mapping[str, Any]] = ()) -> Self:
        """Of stored shapes, only their `metadata` can say that they touch a frame."""
        unknown = torch.full([len(pieces), 2], math.inf, dtype=torch.float64, device=pieces.device)
        if isinstance(pieces, Contours):
            far = unknown if pieces.far_corner is None else pieces.far_corner
            is_open = pieces.area < _HAIRLINE * pieces.perimeter.square()
            return cls(pieces.touches_border, far, is_open)
        flags = [fields["touches_border"] is True for fields in metadata] or [False] * len(pieces)
        touches = torch.tensor(flags, dtype=torch.bool, device=pieces.device)
        return cls(touches, unknown, torch.zeros_like(touches))

    def on_frame(self, points: Tensor, width: Tensor) -> Tensor:
        """bool [P]: which of all of one piece's points [P,2] lie within `width` of its frame.

        Of a stored shape or a drawing the frame is not known, and the piece's own box stands in.
        """
        low, high = points.aminmax(dim=0)
        known = self.far_corner.isfinite()
        near = low.where(low < _NEAR_CORNER + 1, -math.inf).where(~known, _NEAR_CORNER)
        far = self.far_corner.where(known, high)
        return ((points <= near + width) | (points >= far - width)).any(1) & self.touches_border
