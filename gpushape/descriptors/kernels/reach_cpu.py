"""Reach on the CPU: one outline at a time, with its places along the vector lanes."""

from functools import lru_cache

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.descriptors.reach import FADE, plan

Array = np.ndarray


def reach(points: Tensor, count: int, spans: tuple[int, ...], gain: Tensor) -> Tensor:
    source, gains = points.contiguous().numpy(), gain.contiguous().numpy()
    layout = _layout(points.shape[1], count, spans)
    features = np.empty((len(source), count, len(spans)), int32)  # four to a number

    def run(tile: slice) -> None:
        _describe(source[tile], gains[tile], *layout, features[tile])

    in_threads(run, len(source), grain=512)
    return torch.from_numpy(features.view(np.int8))


@lru_cache
def _layout(n: int, count: int, spans: tuple[int, ...]) -> tuple[Array, Array, Array, Array]:
    """The three points that each smoothed one comes from, their shares, and the first's offsets."""
    smoothing, ends, weights = (x.numpy() for x in plan(n, count, spans, torch.device("cpu")))
    sources = np.sort(np.argsort(-smoothing.T)[:, :3]).astype(np.uint32)
    return sources, np.take_along_axis(smoothing.T, sources, 1), ends[: 2 * len(spans)], weights


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _describe(
    points: Array,
    gain: Array,
    sources: Array,
    shares: Array,
    ends: Array,
    weights: Array,
    features: Array,
) -> None:
    _, count, spans = features.shape
    # The even smoothed points and the odd ones, each twice over, so that a turned copy is a slice.
    x, y = np.empty((2, 2 * count)), np.empty((2, 2 * count))
    cos, sin, packed = np.empty(count), np.empty(count), np.empty(count, int32)
    for shape in range(len(points)):
        for point in range(2 * count):
            across = up = 0.0
            for tap in range(3):
                across += points[shape, sources[point, tap], 0] * shares[point, tap]
                up += points[shape, sources[point, tap], 1] * shares[point, tap]
            odd, place = point & 1, point >> 1
            x[odd, place] = x[odd, count + place] = across
            y[odd, place] = y[odd, count + place] = up
        for i in range(count):
            dx, dy = x[0, i + 1] - x[0, i], y[0, i + 1] - y[0, i]
            scale = gain[shape] / np.sqrt(dx * dx + dy * dy + FADE)
            cos[i], sin[i] = dx * scale, dy * scale
        for span in range(spans):
            packed[:] = 0
            for way in range(2):
                end, weight = ends[2 * span + way], weights[4 * span]
                far_x, far_y = x[end & 1, end >> 1 :], y[end & 1, end >> 1 :]
                for i in range(count):
                    dx, dy = far_x[i] - x[1, i], far_y[i] - y[1, i]
                    along = _byte((dx * cos[i] + dy * sin[i]) * weight)
                    aside = _byte((dy * cos[i] - dx * sin[i]) * weight)
                    packed[i] |= (along | aside << 8) << 16 * way
            for i in range(count):
                features[shape, i, span] = packed[i]


@numba.njit(inline="always")
def _byte(value: float) -> int32:
    return min(max(int32(np.rint(value)), int32(-127)), int32(127)) & 255
