"""Windows on the CPU: one ring at a time, with the arithmetic running across its windows."""

import math

import numba
import numpy as np
import torch
from numpy import float32
from torch import Tensor

from gpushape.descriptors.windows import BOX, CELLS, HARMONICS, LEVEL, MEANS, SCALE, WIDTH, basis

Array = np.ndarray
LANES = 64  # windows that are coded together

compiled = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})


def cut_windows(points: Tensor, sizes: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    room = int(CELLS * len(points) * (1 / lengths).sum()) + len(sizes) * len(lengths)  # all cells
    codes, rings = np.empty((room, WIDTH), np.int8), np.empty(room, np.int64)
    centres, axes = np.empty((2, room), np.complex64)
    given = points.contiguous().numpy(), sizes.numpy(), lengths.double().numpy()
    count = _cut(*given, basis().numpy(), codes, centres, axes, rings)
    return tuple(torch.from_numpy(column[:count]) for column in (codes, centres, axes, rings))


@compiled
def _cut(
    points: Array, sizes: Array, lengths: Array, basis: Array,
    codes: Array, centres: Array, axes: Array, rings: Array,
) -> int:  # fmt: skip
    table = np.zeros((3 * sizes.max() + 1, 4))  # three laps: the sum so far, and the point
    most = int(CELLS * sizes.max() / lengths.min()) + 3 * BOX + 4
    x, y, bends, middles = np.empty(most), np.empty(most), np.empty(most), np.empty(most)
    means = np.zeros((2, MEANS, LANES), float32)
    harmonics = np.empty((2 * HARMONICS, LANES), float32)
    first = found = 0
    for ring, size in enumerate(sizes):
        _tabulate(points[first : first + size], table)
        first += size
        for length in lengths:
            count = int(np.rint(CELLS * size / length))
            if count < CELLS:
                continue
            stride = size / count
            _measure_bends(table, size, stride, count, x, y, bends)
            for middle in middles[: _find_extremes(bends, count, middles)]:
                start, width = size + (middle - CELLS / 2) * stride, stride * CELLS / MEANS
                centres[found] = _take_means(table, start, width, means, found % LANES)
                rings[found] = ring
                found += 1
                if found % LANES == 0:
                    _code(means, basis, harmonics, codes, axes, found - LANES, found)
    _code(means, basis, harmonics, codes, axes, found - found % LANES, found)
    return found


@compiled
def _tabulate(points: Array, table: Array) -> None:
    x = y = 0.0
    for lap in range(3):
        for i in range(len(points)):
            row = np.uint64(lap * len(points) + i)
            table[row, 0], table[row, 1] = x, y
            table[row, 2], table[row, 3] = points[i, 0], points[i, 1]
            x, y = x + points[i, 0], y + points[i, 1]


@numba.njit(inline="always")
def _integral(table: Array, along: float) -> tuple[float, float]:
    at, past = np.uint64(np.int32(along)), along - np.floor(along)
    return table[at, 0] + table[at, 2] * past, table[at, 1] + table[at, 3] * past


@compiled
def _measure_bends(
    table: Array, size: int, stride: float, count: int, x: Array, y: Array, bends: Array
) -> None:
    """At each cell, and at one more on either side."""
    for i in range(count + 2 + 3 * BOX):
        x[i], y[i] = _integral(table, size + (i - 1 - 1.5 * BOX) * stride)
    for i in range(count + 2):
        ux, uy = x[i + 2 * BOX] - 2 * x[i + BOX] + x[i], y[i + 2 * BOX] - 2 * y[i + BOX] + y[i]
        vx = x[i + 3 * BOX] - 2 * x[i + 2 * BOX] + x[i + BOX]
        vy = y[i + 3 * BOX] - 2 * y[i + 2 * BOX] + y[i + BOX]
        real, imag = ux * vx + uy * vy, ux * vy - uy * vx
        cosine = real / (math.sqrt(real * real + imag * imag) + 1e-30)
        bends[i] = math.copysign(math.sqrt(max(2 - 2 * cosine, 0.0)), imag)


@compiled
def _find_extremes(bends: Array, count: int, middles: Array) -> np.uint64:
    found = np.uint64(0)
    for cell in range(count):  # without a branch, which could not be predicted
        rise, fall = bends[cell + 1] - bends[cell], bends[cell + 1] - bends[cell + 2]
        middles[found] = cell + (rise - fall) / (rise + fall) / 2
        found += np.uint64((abs(rise) > LEVEL) & (math.copysign(1, rise) * fall > -LEVEL / 2))
    return found


@compiled
def _take_means(table: Array, start: float, width: float, means: Array, lane: int) -> complex:
    """Fills a lane of `means`, and returns their own mean."""
    first_x, first_y = x, y = _integral(table, start)
    share, at = 1 / width, np.uint64(lane)
    for i in range(MEANS):
        next_x, next_y = _integral(table, start + (i + 1) * width)
        means[0, i, at], means[1, i, at] = (next_x - x) * share, (next_y - y) * share
        x, y = next_x, next_y
    return complex((x - first_x) * share / MEANS, (y - first_y) * share / MEANS)


@compiled
def _code(
    means: Array, basis: Array, harmonics: Array, codes: Array, axes: Array, start: int, stop: int
) -> None:
    sizes, cos, sin = np.zeros(LANES, float32), np.empty(LANES, float32), np.empty(LANES, float32)
    harmonics[:] = 0
    for column in range(2 * HARMONICS):
        sums = harmonics[column]
        for i in range(MEANS):
            row, weight = means[column & 1, i], basis[i, column >> 1]
            for lane in range(len(sums)):
                sums[lane] += row[lane] * weight
        for lane in range(len(sums)):
            sizes[lane] += sums[lane] * sums[lane]
    for lane in range(stop - start):
        x, y, size = harmonics[0, lane], harmonics[1, lane], math.sqrt(sizes[lane])
        norm = math.sqrt(x * x + y * y) + float32(1e-15)
        axes[start + lane] = complex(x / norm * size, y / norm * size)
        scale = float32(SCALE) / (norm * (size + float32(1e-15)))
        cos[lane], sin[lane] = x * scale, y * scale
    for order in range(HARMONICS):
        xs, ys = harmonics[2 * order], harmonics[2 * order + 1]
        for lane in range(stop - start):
            x, y = xs[lane], ys[lane]
            xs[lane] = np.rint(x * cos[lane] + y * sin[lane])
            ys[lane] = np.rint(y * cos[lane] - x * sin[lane])
    for lane in range(stop - start):
        code = codes[start + lane]
        for column in range(WIDTH):
            code[column] = np.int32(harmonics[column, lane]) if column < 2 * HARMONICS else 0
