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

    pictures: Tensor  # float64 [B,2,2]: the frame's near and far corner; infinite if it is not met
    is_open: Tensor  # bool [B]

    @classmethod
    def of(cls, pieces: Contours | Shapes, metadata: Sequence[Mapping[str, Any]] = ()) -> Self:
        """Of stored shapes, only their `metadata` can say that they touch a frame."""
        near = torch.full([len(pieces), 2], -0.5, dtype=torch.float64, device=pieces.device)
        if isinstance(pieces, Contours):
            touches, far = pieces.touches_border, pieces.far_corner
            is_open = pieces.area < _HAIRLINE * pieces.perimeter.square()
        else:
            flags = [fields["touches_border"] for fields in metadata] or [False] * len(pieces)
            touches, far = near.new_tensor(flags).bool(), _likely_corners(pieces.outlines())
            is_open = torch.zeros_like(touches)
        corners = torch.stack([near, near + math.inf if far is None else far], 1)
        endless = near.new_tensor([[-math.inf], [math.inf]])
        return cls(corners.where(touches[:, None, None], endless), is_open)


def _likely_corners(points: Tensor) -> Tensor:
    """The far corners of the pictures that outlines [B,n,2] touch, for want of their sizes.

    One that reaches neither near side touches the far side that more of it runs along.
    """
    far = points.amax(1)
    along = (points > far[:, None] - FRAME_WIDTH).sum(1)
    unexplained = (points > FRAME_WIDTH - 0.5).flatten(1).all(1, keepdim=True)
    return far.where(unexplained & (along == along.amax(1, keepdim=True)), math.inf)
