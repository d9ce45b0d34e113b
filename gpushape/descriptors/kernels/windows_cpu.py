"""Windows on the CPU: one ring at a time, with the arithmetic running across its windows."""

import math
from typing import Any

import numba
import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from gpushape.compute.lanes import cast, filled, load, sqrt, store
from gpushape.descriptors.windows import BOX, CELLS, HARMONICS, LEVEL, MEANS, SCALE, WIDTH, basis

Array = np.ndarray
WORDS = WIDTH // 4
LANES = 64  # windows that are coded together

compiled = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})


def cut_windows(points: Tensor, sizes: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    room = int(CELLS * len(points) * (1 / lengths).sum()) + len(sizes) * len(lengths)  # all cells
    codes, rings = np.empty((room, WIDTH), np.int8), np.empty(room, np.int64)
    centres, axes = np.empty((2, room), np.complex64)
    given = points.contiguous().numpy(), sizes.numpy(), lengths.double().numpy()
    count = _cut(*given, basis().numpy(), codes.view(int32), centres, axes, rings)
    return tuple(torch.from_numpy(column[:count]) for column in (codes, centres, axes, rings))


@compiled
def _cut(
    points: Array, sizes: Array, lengths: Array, basis: Array,
    words: Array, centres: Array, axes: Array, rings: Array,
) -> int:  # fmt: skip
    table = np.zeros((3 * sizes.max() + 1, 4))  # three laps: the sum so far, and the point
    most = int(CELLS * sizes.max() / lengths.min()) + 3 * BOX + 4
    x, y, bends, middles = np.empty(most), np.empty(most), np.empty(most), np.empty(most)
    means = np.zeros((2, MEANS, LANES), float32)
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
                    _code(means, basis, words, axes, found - LANES, found)
    _code(means, basis, words, axes, found - found % LANES, found)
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


@numba.njit(inline="always")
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
def _code(means: Array, basis: Array, words: Array, axes: Array, start: int, stop: int) -> None:
    """Fills these rows of `axes`, and of `words`, which are the codes seen as int32."""
    harmonics, packed = np.empty((2 * HARMONICS, LANES), float32), np.zeros((WORDS, LANES), int32)
    squares = filled(float32(1e-30), LANES)
    for column in range(2 * HARMONICS):
        sums = filled(float32(0), LANES)
        for i in range(MEANS):
            row = load(means, ((column & 1) * MEANS + i) * LANES, LANES)
            sums = sums + row * basis[i, column >> 1]
        store(harmonics, column * LANES, sums)
        squares = squares + sums * sums
    x, y = load(harmonics, 0, LANES), load(harmonics, LANES, LANES)
    norms, sizes = sqrt(x * x + y * y + float32(1e-30)), sqrt(squares)
    cos, sin = x / norms * SCALE / sizes, y / norms * SCALE / sizes
    store(harmonics, 0, x / norms * sizes)
    store(harmonics, LANES, y / norms * sizes)
    for order in range(HARMONICS):
        if order:
            x, y = (
                load(harmonics, 2 * order * LANES, LANES),
                load(harmonics, (2 * order + 1) * LANES, LANES),
            )
        pair = _byte(x * cos + y * sin) | _byte(y * cos - x * sin) << 8
        at = (order >> 1) * LANES
        store(packed, at, load(packed, at, LANES) | pair << 16 * (order & 1))
    for lane in range(stop - start):
        window = np.uint64(start + lane)
        axes[window] = complex(harmonics[0, lane], harmonics[1, lane])
        for word in range(WORDS):
            words[window, word] = packed[word, lane]


@numba.njit(inline="always")
def _byte(values: Any) -> Any:
    return cast(values + float32(128.5), int32) ^ 128
