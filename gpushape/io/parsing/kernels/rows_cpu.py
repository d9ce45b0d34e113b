"""One picture's runs, without the cost of a call through torch."""

import numba
import numpy as np

from gpushape.geometry.cracks import LOW_HALF
from gpushape.geometry.kernels.cracks_cpu import append_cracks

Array = np.ndarray


@numba.njit(nogil=True, cache=True)
def cracks(pixels: Array) -> Array:
    """Of all that is not zero in uint8 [H,W]."""
    counts, room = np.empty(1, np.int64), np.empty(1 << 12, np.int64)
    found, used = append_cracks(pixels.ravel(), len(pixels), pixels.shape[1], counts, room, 0)
    return found[:used].copy()


@numba.njit(nogil=True, cache=True)
def box_if_even(pixels: Array, ends: Array) -> tuple[int, int, int, int] | None:
    """Their top, bottom, left and right, if there are runs and all their pixels have one value."""
    if not len(ends):
        return None
    level, left, right = pixels[ends[0] >> 32, ends[0] & LOW_HALF], pixels.shape[1], 0
    for run in range(0, len(ends), 2):
        start, stop = ends[run] & LOW_HALF, ends[run + 1] & LOW_HALF
        values, unlike = pixels[ends[run] >> 32, start:stop], np.uint8(0)
        for x in range(len(values)):
            unlike = np.uint8(unlike | (values[x] ^ level))
        if unlike:
            return None
        left, right = min(left, start), max(right, stop)
    return ends[0] >> 32, (ends[-1] >> 32) + 1, left, right
