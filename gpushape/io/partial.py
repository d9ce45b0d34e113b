"""What reading tells of a piece of a shape: whether it is open, and where its picture ends."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gpushape.geometry import Contours, Shapes
from gpushape.options import ReadOptions

FRAME_WIDTH = 0.9  # pixels: an outline that is nearer to the picture's edge runs along it


@dataclass(frozen=True)
class PieceOptions(ReadOptions):
    """Readers then keep an open curve, as a ring that runs there and back."""

    @classmethod
    def of(cls, options: ReadOptions) -> "PieceOptions":
        return cls(**vars(options))


def pictures_of(pieces: Contours | Shapes, metadata: Sequence[Mapping[str, Any]] = ()) -> Tensor:
    """float64 [B,2,2]: each picture's near and far corner, or infinities if it cuts nothing.

    Of stored shapes, only their `metadata` can say that they touch a frame.
    """
    near = torch.full([len(pieces), 2], -0.5, dtype=torch.float64, device=pieces.device)
    if isinstance(pieces, Contours):
        cut, far = pieces.touches_border, pieces.far_corner
    else:
        touches = [bool(fields["touches_border"]) for fields in metadata] or [False] * len(pieces)
        cut, far = near.new_tensor(touches).bool(), _likely_corners(pieces.outlines())
    corners = torch.stack([near, near + math.inf if far is None else far], 1)
    return corners.where(cut[:, None, None], near.new_tensor([[-math.inf], [math.inf]]))


def _likely_corners(points: Tensor) -> Tensor:
    """An index keeps no picture's size. An outline [B,n,2] that touches the frame, but on neither
    near side, does so on the far side that more of it runs along."""
    far = points.amax(1)
    along = (points > far[:, None] - FRAME_WIDTH).sum(1)
    unexplained = (points > FRAME_WIDTH - 0.5).flatten(1).all(1, keepdim=True)
    return far.where(unexplained & (along == along.amax(1, keepdim=True)), math.inf)
