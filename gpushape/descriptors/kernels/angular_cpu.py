"""AP and BAP on the CPU: one shape at a time, with its points along the vector lanes."""

from functools import lru_cache

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.descriptors.angular import ANGLE_BINS, Scale, first_bins
from gpushape.geometry.angles import TOLERANCE, TURN
from gpushape.geometry.kernels.angles_cpu import direction

Array = np.ndarray


def histograms(points: Tensor, scales: tuple[Scale, ...]) -> Tensor:
    source, plan = points.contiguous().numpy(), _plan(scales)
    counts = np.zeros((len(source), first_bins(scales)[-1]), np.uint8)
    in_threads(lambda tile: _count(source[tile], plan, counts[tile]), len(source), grain=32)
    return torch.from_numpy(counts)


@lru_cache
def _plan(scales: tuple[Scale, ...]) -> Array:
    """Rows of (step, bits, first bin), by step, so that scales of one step share their angles."""
    rows = zip(scales, first_bins(scales), strict=False)
    return np.array(sorted((scale.step, scale.bits, first) for scale, first in rows))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _count(points: Array, plan: Array, counts: Array) -> None:
    n = points.shape[1]
    # Everything is laid out twice over, so that a turned copy is a slice.
    x, y, angle = np.empty(2 * n, np.int32), np.empty(2 * n, np.int32), np.empty(2 * n, np.int32)
    code = np.empty(n, np.uint32)
    for shape in range(len(points)):
        for i in range(n):
            x[i] = x[n + i] = points[shape, i, 0]
            y[i] = y[n + i] = points[shape, i, 1]
        for row in range(len(plan)):
            step, bits = plan[row, 0], plan[row, 1]
            if row == 0 or step != plan[row - 1, 0]:
                x0, y0, x1, y1, again = x[n - step :], y[n - step :], x[step:], y[step:], angle[n:]
                for i in range(n):
                    ax, ay, bx, by = x0[i] - x[i], y0[i] - y[i], x1[i] - x[i], y1[i] - y[i]
                    turn = direction(ax * bx + ay * by, ax * by - ay * bx)
                    angle[i] = turn + TURN * (turn < 0)
                for i in range(n):
                    again[i] = angle[i]
            for i in range(n):
                binned = np.uint32(max(np.int32(angle[i] - TOLERANCE - 1), np.int32(0)))
                code[i] = 0 if bits else binned // np.uint32(TURN // ANGLE_BINS)
            for bit in range(bits):
                offset = bit - bits // 2 + (bit >= bits // 2)
                other, weight = angle[offset * step % n :], 1 << bit
                for i in range(n):
                    code[i] += weight * (other[i] > np.int32(angle[i] + TOLERANCE))
            histogram = counts[shape, plan[row, 2] :]
            for i in range(n):
                histogram[code[i]] += 1
