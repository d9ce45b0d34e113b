"""Codes for what a comparison usually ignores: which way up a shape is, and its size.

They stand beside the embedding's code, so that an index scans for them at no loss of recall.
"""

import torch
from torch import Tensor

from gpushape.descriptors.embedding import Embedding
from gpushape.descriptors.projection import to_int8
from gpushape.geometry import Shapes

# Each cell of a size code switches at its own size, so the squared distance between two codes
# counts the cells between them: about half the logarithm of the sizes' ratio, up to 15,000 times.
_CELLS, _CELL_WIDTH, _AMPLITUDE = 64, 0.15, 62


def cue_codes(embedding: Embedding, shapes: Shapes, upright: bool, same_size: bool) -> list[Tensor]:
    """int8 [B,64] for each that is asked for."""
    if not (upright or same_size):
        return []
    pose, size = embedding.placing(shapes)
    return [pose] * upright + ([_size_codes(size)] if same_size else [])


def _size_codes(size: Tensor) -> Tensor:
    place = size[:, None] / _CELL_WIDTH - torch.arange(_CELLS, device=size.device)
    ramp = (place % (2 * _CELLS) - _CELLS).abs_().sub_(_CELLS / 2)
    return to_int8(ramp.clamp_(-1, 1), _AMPLITUDE)
