"""Undoes PNG's filters where few pixels differ from their neighbours, by visiting only those."""

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int64, uint8, uint64

from gpushape.compute.lanes import bits_of, filled, load, store

Array = np.ndarray
LANES = 64
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


@numba.njit(nogil=True, cache=True)
def unfiltered(filtered: Array, height: int, width: int) -> Array | None:
    """Rows of a filter's number and `width` bytes, then LANES spare bytes -> uint8 [H,W]."""
    pixels = np.empty(1 + (1 + height) * width + LANES, uint8)
    pixels[: 1 + width] = 0  # what lies above the first row
    for row in range(height):
        source, above, kind = row * (width + 1) + 1, row * width + 1, filtered[row * (width + 1)]
        if kind > _PAETH:
            return None
        left = int64(0)
        for x in range(0, width, LANES):
            given, upper = load(filtered, source + x, LANES), load(pixels, above + x, LANES)
            if kind in (_NONE, _UP):
                store(pixels, above + width + x, given + upper if kind == _UP else given)
                continue
            same = bits_of(given == 0) if kind != _AVERAGE else uint64(0)  # as the pixel before
            if kind == _PAETH:
                same &= bits_of(upper == load(pixels, above + x - 1, LANES)) & ~uint64(x == 0)
            others = ~same & ~uint64(0) >> uint64(max(x + LANES - width, 0))
            store(pixels, above + width + x, filled(uint8(left), LANES))
            while others:
                at = x + int64(trailing_zeros(others))  # type: ignore[call-arg]
                corner = int64(pixels[above + at - 1]) if at else 0
                guess = _predicted(kind, left, int64(pixels[above + at]), corner)
                left, others = (filtered[source + at] + guess) & 255, others & (others - uint64(1))
                store(pixels, above + width + at, filled(uint8(left), LANES))
    return pixels[1 + width : -LANES].reshape(height, width)


@numba.njit(inline="always")
def _predicted(kind: int, left: int64, upper: int64, corner: int64) -> int64:
    if kind != _PAETH:
        return left if kind == _SUB else (left + upper) >> 1
    plane = left + upper - corner
    best = upper if abs(plane - upper) < abs(plane - left) else left
    return corner if abs(plane - corner) < abs(plane - best) else best
