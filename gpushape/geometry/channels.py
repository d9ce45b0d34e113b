"""Tells masks that are stacked along the last axis, as [H,W,N], from those in [B,H,W]."""

import math
from typing import Any

import numpy as np
from torch import Tensor

FEW_CHANNELS = 4  # no mask is as narrow as this, unless it is tiny all over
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
    step = max(height * width * count // _SAMPLE, 1)
    if count <= FEW_CHANNELS:  # masks, and not coordinates or colours
        return _has_two_values(array, step) or _are_scores(array, step)
    here: Any = array[:-1:step] > 0.5
    below = array[1::step] > 0.5
    down, across = (here != below).sum(), (here[:, 1:] != here[:, :-1]).sum()
    return bool(
        (here[..., 1:] != here[..., :-1]).sum() > max(1.5 * max(down, across), here.sum() / 2)
    )


def _has_two_values(array: Tensor | np.ndarray, step: int) -> bool:
    top, sample = array.max(), array[::step]
    return bool(top > 0 and ((sample == 0) | (sample == top)).all())


def _are_scores(array: Tensor | np.ndarray, step: int) -> bool:
    """Shares that fade to nothing."""
    sample = array[::step]
    decided = int((abs(sample * 1.0 - 0.5) > 0.48).sum())
    return bool(
        array.min() >= 0 and 0 < array.max() <= 1 and decided > 0.7 * math.prod(sample.shape)
    )
