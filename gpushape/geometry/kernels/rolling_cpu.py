"""The rolling disk on the CPU, with the touched points along the vector lanes."""

import numba
import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.kernels.angles_cpu import direction
from gpushape.geometry.rolling import (
    ARC_STEPS,
    FEWEST,
    FREE,
    GAP_BITS,
    GAP_MASK,
    SLACK,
    TIGHTEST,
    half_arcs,
    table_scale,
)

Array = np.ndarray


def roll_disk(points: Tensor, radius: Tensor) -> Tensor:
    source, radii, scales = (x.contiguous().numpy() for x in (points, radius, table_scale(radius)))
    arcs, rolled = half_arcs(points.device).numpy(), np.empty(source.shape)

    def run(tile: slice) -> None:
        _roll(source[tile], radii[tile], scales[tile], arcs, rolled[tile])

    in_threads(run, len(source), grain=32)
    return torch.from_numpy(rolled)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _roll(points: Array, radius: Array, scale: Array, arcs: Array, rolled: Array) -> None:
    n = points.shape[1]
    lanes = (n + 15) // 16 * 16  # whole vectors, with no scalar remainder
    x, y = np.empty(n + lanes + 1, int32), np.empty(n + lanes + 1, int32)  # round and round
    ahead, back, kept = np.empty(lanes, int32), np.empty(lanes, int32), np.empty(n, np.bool_)
    for shape in range(len(points)):
        for i in range(len(x)):
            x[i] = points[shape, i, 0] if i < n else x[i - n]
            y[i] = points[shape, i, 1] if i < n else y[i - n]
        side = 1 if radius[shape] > 0 else -1
        _pivots(x, y, n, side, scale[shape], arcs, ahead, back)
        _keep(x, y, side, ahead, back, kept)
        _draw_arcs(x, y, kept, side, radius[shape], rolled[shape])


@numba.njit(error_model="numpy")
def _pivots(
    x: Array, y: Array, n: int, side: int, scale: float, arcs: Array, ahead: Array, back: Array
) -> None:
    lanes = len(ahead)
    tx, ty, place = np.empty(lanes, int32), np.empty(lanes, int32), np.empty(lanes, int32)
    for i in range(lanes):
        tx[i], ty[i] = x[i + 1] - x[i + n - 1], y[i + 1] - y[i + n - 1]
        ahead[i] = back[i] = FREE
    for gap in range(1, n):
        xj, yj, closest = x[gap:], y[gap:], int32(ARC_STEPS)
        for i in range(lanes):
            dx, dy = xj[i] - x[i], yj[i] - y[i]
            squared = float32(int32(dx * dx + dy * dy))
            place[i] = int32(min(squared * scale, float32(ARC_STEPS))) if squared else ARC_STEPS
            closest = min(closest, place[i])
        if closest == ARC_STEPS:
            continue
        for i in range(lanes):
            place[i] = arcs[np.uint32(place[i])]  # 0 where the point is out of reach
        for i in range(lanes):
            dx, dy = xj[i] - x[i], yj[i] - y[i]
            along = int32(tx[i] * dx + ty[i] * dy)
            bearing = direction(side * (dx * ty[i] - dy * tx[i]), max(along, int32(-along)))
            angle, near = int32((bearing - place[i]) << GAP_BITS), place[i] > 0
            leads, trails = (along >= 0) | (gap == 1), (along <= 0) | (gap == n - 1)
            ahead[i] = min(ahead[i], int32(angle + gap if near & leads else FREE))
            back[i] = min(back[i], int32(angle + n - gap if near & trails else FREE))


@numba.njit
def _keep(x: Array, y: Array, side: int, ahead: Array, back: Array, kept: Array) -> None:
    n = len(kept)
    swept = np.empty(2 * n, np.int64)
    swept[0] = 0
    for i in range(2 * n - 1):
        swept[i + 1] = swept[i] + x[i] * y[i + 1] - y[i] * x[i + 1]
        kept[i if i < n else 0] = True
    remaining = n
    for i in range(n):
        if (ahead[i] >> GAP_BITS) + (back[i] >> GAP_BITS) < -SLACK:
            continue
        onward, backward = ahead[i] & GAP_MASK, back[i] & GAP_MASK
        for first, span in ((i, onward), (i - backward + n * (i < backward), backward)):
            last = first + span
            part = swept[last] - swept[first] + x[last] * y[first] - y[last] * x[first]
            if abs(part) < abs(swept[n] - part):
                for j in range(first + 1, last):
                    remaining -= kept[j - n * (j >= n)]
                    kept[j - n * (j >= n)] = False
    for i in range(n if remaining < (3 if side > 0 else n // FEWEST) else 0):
        kept[i] = True


@numba.njit(error_model="numpy")
def _draw_arcs(x: Array, y: Array, kept: Array, side: int, radius: float, rolled: Array) -> None:
    n = len(kept)
    for first in range(n):
        if not kept[first]:
            continue
        rolled[first, 0], rolled[first, 1] = x[first], y[first]
        last = first + 1
        while not kept[last - n * (last >= n)]:
            last += 1
        dx, dy = x[last] - x[first], y[last] - y[first]
        for i in range(first + 1, last):
            share = (i - first) / (last - first)
            reach = max(radius * radius / max(dx * dx + dy * dy, 1), TIGHTEST)
            sag = side * (np.sqrt(reach - (share - 0.5) ** 2) - np.sqrt(reach - 0.25))
            rolled[i % n, 0] = x[first] + (dx * share - dy * sag)
            rolled[i % n, 1] = y[first] + (dx * sag + dy * share)
