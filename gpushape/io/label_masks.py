"""Finds the label images in a batch of masks, at little cost to the masks that are none."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.tiling import tiled
from gpushape.geometry.arrays import Arrays, as_numpy, is_outline

_CACHED_BYTES = 1 << 19
_SAMPLE = 1 << 14
_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def label_rows(arrays: Arrays) -> list[int]:
    """The few that pass a screen on their own device are judged as an array in a file is."""
    if isinstance(arrays, Tensor):
        suspects = _suspects(arrays) if _may_be_labels(arrays) else []
    else:
        suspects = [n for n, mask in enumerate(arrays) if _may_be_labels(mask) and _suspects(mask)]
    if not suspects:
        return []
    from gpushape.io.readers.arrays import holds_labels  # the readers are slow to import

    return [row for row in suspects if holds_labels(as_numpy(arrays[row]))]


def _may_be_labels(masks: Tensor) -> bool:
    return masks.dtype != torch.bool and masks.numel() > 0 and not is_outline(masks)


def _suspects(masks: Tensor) -> list[int]:
    stack = masks if masks.ndim == 3 else masks[None]
    pixels = stack.shape[1] * stack.shape[2]

    def screen(tile: slice) -> list[int]:
        some = stack[tile]
        if some.is_floating_point() and some.amax() < 2:  # probabilities
            return []
        if some.is_cpu:  # where NumPy compares several times as fast as torch
            rows = _with_levels(as_numpy(some), np)
        else:  # torch cannot compare the wider unsigned types
            rows = _with_levels(some.long() if some.dtype in _UNSIGNED else some, torch)
        return [tile.start + row for row in rows]

    most = _CACHED_BYTES // (pixels * stack.element_size()) + 1 if stack.is_cpu else None
    return [*chain(*tiled(screen, len(stack), 32 * pixels, stack.device, most))]


def _with_levels(masks: Any, library: Any) -> list[int]:
    """Of [B,H,W], those whose values between 0 and the top fill regions, as soft edges do not."""
    count, height, width = masks.shape
    rows = masks.reshape(count, -1)
    if (top := library.amax(rows, 1)).max() < 2:
        return []
    pixels = rows.reshape(-1)
    [between] = library.where(((rows > 0) & (rows < top[:, None])).reshape(-1))
    if not len(between):
        return []
    if count == 1:  # of a large image, an even sample tells as much
        between = between[:: len(between) // _SAMPLE | 1]
    here, last = pixels[between], len(pixels) - 1
    right, below = (pixels[(between + step).clip(None, last)] for step in (1, width))
    owner = between // (height * width)
    level = library.bincount(owner[(here == right) & (here == below)], minlength=count)
    return library.where(4 * level > library.bincount(owner, minlength=count))[0].tolist()
