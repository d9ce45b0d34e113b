"""Tells masks that are stacked along the last axis, as [H,W,N], from those in [B,H,W]."""

import math
from typing import Any

import numpy as np
from torch import Tensor

_FEW = 4  # no mask is as narrow as this, unless it is tiny all over
_TINY = 8
_SAMPLE = 1 << 22  # values


def channels_last(array: Tensor | np.ndarray) -> bool:
    """Neighbouring pixels mostly agree, and neighbouring masks do not. Outlines are neither.

    >>> channels_last(masks.movedim(0, -1)[..., :7]), channels_last(masks)
    (True, False)
    """
    if array.ndim != 3 or not 1 < array.shape[2] < min(array.shape[:2]):
        return False
    height, width, count = array.shape
    if min(height, width) <= _TINY:
        return False
    if (
        count <= _FEW
    ):  # of two values, or of shares that fade to nothing; not coordinates or colours
        top = array.max()
        return bool(top > 0 and ((array == 0) | (array == top)).all()) or _are_scores(array)
    step = max(height * width * count // _SAMPLE, 1)
    here: Any = array[:-1:step] > 0.5
    below = array[1::step] > 0.5
    down, across = (here != below).sum(), (here[:, 1:] != here[:, :-1]).sum()
    return bool(
        (here[..., 1:] != here[..., :-1]).sum() > max(1.5 * max(down, across), here.sum() / 2)
    )


def _are_scores(array: Tensor | np.ndarray) -> bool:
    decided = int((abs(array * 1.0 - 0.5) > 0.48).sum())
    return bool(
        array.min() >= 0 and 0 < array.max() <= 1 and decided > 0.7 * math.prod(array.shape)
    )
