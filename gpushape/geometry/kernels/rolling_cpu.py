"""The rolling disk on the CPU, with the touched points along the vector lanes."""

from typing import Any

import numba
import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from gpushape.compute.lanes import cast, count_of, filled, load, sqrt, store, where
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
)

Array = np.ndarray
LANES = 16
# arccos(c) / √(1 - c) in angle units, as a polynomial in c
_ARCCOS = (19.0902, -73.8048, 167.9079, -419.3102, 3072.0205)


def roll_disk(points: Tensor, radius: Tensor) -> Tensor:
    source, radii, rolled = points.numpy(), radius.contiguous().numpy(), np.empty(points.shape)
    in_threads(lambda t: roll_batch(source[t], radii[t], rolled[t]), len(source), grain=32)
    return torch.from_numpy(rolled)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def roll_batch(points: Array, radius: Array, rolled: Array) -> None:
    n = points.shape[1]
    lanes = -(-n // LANES) * LANES
    x, y = np.empty(n + lanes + 1, int32), np.empty(n + lanes + 1, int32)  # round and round
    ahead, back, kept = np.empty(lanes, int32), np.empty(lanes, int32), np.empty(n, np.bool_)
    for shape in range(len(points)):
        for i in range(n):
            x[i], y[i] = points[shape, i, 0], points[shape, i, 1]
        for i in range(n, len(x)):
            x[i], y[i] = x[i - n], y[i - n]
        side = 1 if radius[shape] > 0 else -1
        _pivots(x, y, n, side, float32(1 / radius[shape] ** 2 * (ARC_STEPS / 4)), ahead, back)
        _keep(x, y, side, ahead, back, kept)
        _draw_arcs(x, y, kept, side, radius[shape], rolled[shape])


@numba.njit(error_model="numpy")
def _pivots(
    x: Array, y: Array, n: int, side: int, scale: float32, ahead: Array, back: Array
) -> None:
    for first in range(0, n, LANES):
        px, py = load(x, first, LANES), load(y, first, LANES)
        tx = load(x, first + 1, LANES) - load(x, first + n - 1, LANES)
        ty = load(y, first + 1, LANES) - load(y, first + n - 1, LANES)
        onward = backward = filled(int32(FREE), LANES)
        for gap in range(1, n):
            dx, dy = load(x, first + gap, LANES) - px, load(y, first + gap, LANES) - py
            squared = dx * dx + dy * dy
            place = cast(squared, float32) * scale
            near = (squared > 0) & (place < ARC_STEPS)
            if not count_of(near):
                continue
            along = tx * dx + ty * dy
            bearing = direction((dx * ty - dy * tx) * side, max(along, 0 - along))
            angle = (bearing - half_arc(cast(min(place, ARC_STEPS - 1), int32))) << GAP_BITS
            leads, trails = (along > -1) | (gap == 1), (along < 1) | (gap == n - 1)
            onward = min(onward, where(near & leads, angle + gap, FREE))
            backward = min(backward, where(near & trails, angle + (n - gap), FREE))
        store(ahead, first, onward)
        store(back, first, backward)


@numba.njit(inline="always")
def half_arc(place: Any) -> Any:
    """Exactly what `half_arcs` holds. Computing sixteen is quicker than looking them up."""
    cosine = sqrt((cast(place, float32) + 0.5) * (1 / ARC_STEPS))
    series = cosine * _ARCCOS[0] + _ARCCOS[1]
    for term in _ARCCOS[2:]:
        series = series * cosine + term
    return cast(sqrt(1 - cosine) * series + 0.5, int32)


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
            share, at = (i - first) / (last - first), i - n * (i >= n)
            reach = max(radius * radius / max(dx * dx + dy * dy, 1), TIGHTEST)
            sag = side * (np.sqrt(reach - (share - 0.5) ** 2) - np.sqrt(reach - 0.25))
            rolled[at, 0] = x[first] + (dx * share - dy * sag)
            rolled[at, 1] = y[first] + (dx * sag + dy * share)
