"""AP and BAP on the CPU: one shape at a time, with its points along the vector lanes."""

from functools import lru_cache

import numba
import numpy as np
import torch
from numpy import int16, int32
from torch import Tensor

from gpushape.compute.lanes import aligned, count_of, filled, load, store, where
from gpushape.compute.threads import in_threads
from gpushape.descriptors.angular import ANGLE_BINS, Scale, first_bins, neighbours
from gpushape.geometry import POINTS
from gpushape.geometry.angles import TOLERANCE, TURN
from gpushape.geometry.kernels.angles_cpu import direction

Array = np.ndarray
_LANES, _BYTES = 16, 64  # int32 and int8 in a register
_PADDED = -(-POINTS // _BYTES) * _BYTES
_WOUND = POINTS + _PADDED
_REAL = (np.arange(_PADDED) < POINTS).astype(np.int8)
_BIN_BITS = (TURN // ANGLE_BINS).bit_length() - 1


def histograms(points: Tensor, scales: tuple[Scale, ...]) -> Tensor:
    source, plan = points.contiguous().numpy(), _plan(scales)
    counts = np.zeros((len(source), first_bins(scales)[-1]), np.uint8)
    in_threads(lambda tile: _count(source[tile], plan, counts[tile]), len(source), grain=32)
    return torch.from_numpy(counts)


@lru_cache
def _plan(scales: tuple[Scale, ...]) -> Array:
    """Rows of step, bits, first bin, and how far on each bit's point lies.

    They are in order of step, so that scales of one step share their angles.
    """
    plan = np.zeros((len(scales), 3 + max(scale.bits for scale in scales)), np.int64)
    for row, (first, (bits, step)) in enumerate(zip(first_bins(scales), scales, strict=False)):
        plan[row, : 3 + bits] = step, bits, first, *(n * step % POINTS for n in neighbours(bits))
    return plan[plan[:, 0].argsort()]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _count(points: Array, plan: Array, counts: Array) -> None:
    # Everything is laid out round and round, so that a turned copy starts further on.
    x, y, angle = aligned(_WOUND, int32), aligned(_WOUND, int32), aligned(_WOUND, int16)
    code, small = aligned(_PADDED, int16), aligned(_PADDED, np.int8)
    for shape in range(len(points)):
        for i in range(POINTS):
            x[i], y[i] = points[shape, i, 0], points[shape, i, 1]
        for i in range(POINTS, _WOUND):
            x[i], y[i] = x[i - POINTS], y[i - POINTS]
        for row in range(len(plan)):
            step, bits, first = plan[row, 0], plan[row, 1], plan[row, 2]
            if row == 0 or step != plan[row - 1, 0]:
                _measure(x, y, step, angle)
            for i in range(0, _PADDED, _BYTES):
                own = load(angle, i, _BYTES)
                if bits:
                    bins = filled(int16(0), _BYTES)
                    for bit in range(bits):
                        other = load(angle, i + plan[row, 3 + bit], _BYTES)
                        bins = where(other > own + TOLERANCE, bins + (1 << bit), bins)
                else:
                    bins = max(own - (TOLERANCE + 1), 0) >> _BIN_BITS
                store(code, i, bins)
                store(small, i, bins)
            size = 1 << bits if bits else ANGLE_BINS
            if size > _BYTES:
                for i in range(POINTS):
                    counts[shape, first + code[i]] += 1
                continue
            # Comparing all points with each of a few bins is quicker than adding them one by one.
            found = where(load(_REAL, 0, _PADDED) > 0, load(small, 0, _PADDED), -1)
            for value in range(size):
                counts[shape, np.uint64(first + value)] = count_of(found == value)


@numba.njit(error_model="numpy")
def _measure(x: Array, y: Array, step: int, angle: Array) -> None:
    for i in range(0, POINTS, _LANES):
        px, py = load(x, i, _LANES), load(y, i, _LANES)
        ax, ay = load(x, i + POINTS - step, _LANES) - px, load(y, i + POINTS - step, _LANES) - py
        bx, by = load(x, i + step, _LANES) - px, load(y, i + step, _LANES) - py
        turn = direction(ax * bx + ay * by, ax * by - ay * bx)
        turn = where(turn < 0, turn + TURN, turn)
        store(angle, i, turn)
        store(angle, i + POINTS, turn)
