"""COCO's compressed run lengths, in one pass over their characters."""

import numba
import numpy as np

from gpushape.io.parsing.runs import MOST_DIGITS


@numba.njit(nogil=True, cache=True)
def expand(codes: bytes) -> np.ndarray | None:
    lengths, count, value, digits = np.empty(len(codes), np.int64), 0, 0, 0
    for at in range(len(codes)):
        code = codes[at] - 48
        if not 0 <= code < 64 or digits == MOST_DIGITS:
            return None
        if code & 32:
            value, digits = value + ((code - 32) << 5 * digits), digits + 1
            continue
        value += (code - 2 * (code & 16)) << 5 * digits
        lengths[count] = value + (lengths[count - 2] if count > 2 else 0)
        count, value, digits = count + 1, 0, 0
    return None if digits or not count else lengths[:count]
