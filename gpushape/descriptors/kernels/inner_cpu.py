"""Inner distances on the CPU: one shape's whole table stays in the cache."""

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.descriptors.inner import BLOCKED, FINENESS, HOP_BITS, HOP_MASK

Array = np.ndarray


def shortest_paths(points: Tensor) -> Tensor:
    count, n, _ = points.shape
    x, y = points.permute(2, 0, 1).contiguous().numpy()
    paths = np.empty((count, n, n), int32)
    in_threads(lambda tile: _search(x[tile], y[tile], paths[tile]), count, grain=2)
    return torch.from_numpy(paths)


@numba.njit(nogil=True, cache=True)
def _search(x: Array, y: Array, paths: Array) -> None:
    n = x.shape[1]
    onward = np.empty(n, int32)
    for shape in range(len(paths)):
        table = paths[shape]
        _visible_chords(x[shape], y[shape], table)
        for via in range(n):
            for j in range(n):
                onward[j] = BLOCKED if j == via else table[via, j] & ~HOP_MASK
            for i in range(n):
                first = table[i, via]
                if i != via and first < BLOCKED:
                    for j in range(n):
                        table[i, j] = min(table[i, j], int32(first + onward[j]))


@numba.njit(nogil=True, cache=True)
def _visible_chords(x: Array, y: Array, table: Array) -> None:
    n = len(x)
    ex, ey = np.empty(n, int32), np.empty(n, int32)  # the edge that leaves each point
    for k in range(n):
        ex[k], ey[k] = x[(k + 1) % n] - x[k], y[(k + 1) % n] - y[k]
    side = np.empty((n, n), np.float32)  # of each point, from each edge
    for i in range(n):
        for k in range(n):
            side[i, k] = int32(ex[k] * (y[i] - y[k]) - ey[k] * (x[i] - x[k]))
    for i in range(n):
        table[i, i] = i
        xi, yi = x[i], y[i]
        for j in range(i + 1, n):
            dx, dy = x[j] - xi, y[j] - yi
            blocked = False
            if 1 < j - i < n - 1:
                blocked = not (_inward(ex, ey, i, dx, dy) and _inward(ex, ey, j, -dx, -dy))
                for k in range(0 if blocked else n):
                    before = int32(dx * (y[k] - yi) - dy * (x[k] - xi))
                    after = int32(before + dx * ey[k] - dy * ex[k])
                    straddles = np.float32(before) * np.float32(after) <= 0
                    blocked |= straddles & (side[i, k] * side[j, k] < 0)
            length = int32(np.ceil(np.sqrt(float(dx * dx + dy * dy) * FINENESS**2))) << HOP_BITS
            table[i, j] = BLOCKED if blocked else length | j
            table[j, i] = BLOCKED if blocked else length | i


@numba.njit
def _inward(ex: Array, ey: Array, i: int, dx: int, dy: int) -> bool:
    left, right = ex[i] * dy > ey[i] * dx, ex[i - 1] * dy > ey[i - 1] * dx
    return left and right if ex[i - 1] * ey[i] > ey[i - 1] * ex[i] else left or right
