"""COCO's run lengths: alternate runs of background and object, down the columns.

pycocotools trusts the runs that it decodes. Checking them means parsing them, and from there
painting only the object's own columns is less work than painting the image.
"""

import re
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit

_COMPRESSED = re.compile(r"(?:[P-o]{0,6}[0-O])++")


def decode(counts: Any, size: Any) -> tuple[np.ndarray, tuple[int, int]]:
    """Returns the mask, cropped to a margin of one pixel, and the crop's (x, y) in the image."""
    match size:
        case [float(height), float(width)] if height.is_integer() and width.is_integer():
            return decode(counts, [int(height), int(width)])
        case [int(height), int(width)] if 0 < height < 2**31 and 0 < width < 2**31:
            check_limit(height * width, MAX_PIXELS, "pixels")
        case _:
            raise InputError("its run lengths lack a size of [height, width]")
    lengths = _expand(counts) if isinstance(counts, str) else _listed(counts)
    if (lengths < 0).any() or (lengths > MAX_PIXELS).any() or lengths.sum() != height * width:
        raise InputError(f"its runs do not add up to {height}×{width} pixels")
    filled = np.flatnonzero(lengths[1::2]) * 2 + 1
    if len(filled) == 0:
        raise InputError("the mask is empty")

    ends = lengths.cumsum()
    left = max(int(ends[filled[0] - 1]) // height - 1, 0)
    right = min(int(ends[filled[-1]] - 1) // height + 2, width)
    within = np.diff(ends.clip(left * height, right * height), prepend=left * height)
    columns = np.repeat(np.arange(len(ends)) % 2 == 1, within).reshape(-1, height)  # [W,H]
    rows = np.flatnonzero(columns.any(0))
    top = max(int(rows[0]) - 1, 0)
    return np.ascontiguousarray(columns[:, top : rows[-1] + 2].T), (left, top)


def _listed(counts: Any) -> np.ndarray:
    if not isinstance(counts, list) or not set(map(type, counts)) <= {int, float}:
        raise InputError("its run lengths are neither a string nor a list of numbers")
    if counts and not 0 <= min(counts) <= max(counts) <= MAX_PIXELS:
        raise InputError("its runs do not add up: one is negative or longer than any image")
    return np.array(counts, np.int64)


def _expand(text: str) -> np.ndarray:
    """A character holds five bits, lowest first, and a sixth that says whether more follow."""
    if not _COMPRESSED.fullmatch(text):
        raise InputError("its compressed run lengths are damaged")
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    last = np.flatnonzero(codes < 32)
    first = np.concatenate([[0], last[:-1] + 1])
    digits = codes & 31
    digits[last] -= (digits[last] & 16) * 2  # the highest bit is the sign
    places = np.arange(len(codes)) - np.repeat(first, last - first + 1)
    lengths = np.add.reduceat(digits << 5 * places, first)
    # From the fourth on, a number is the difference from the last run of the same tone.
    lengths[1::2] = lengths[1::2].cumsum()
    lengths[2::2] = lengths[2::2].cumsum()
    return lengths
