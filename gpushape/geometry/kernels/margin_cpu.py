"""The margin on the CPU: one outline at a time, sampled and described while it is in the cache."""

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.angles import TURN
from gpushape.geometry.kernels.angles_cpu import direction
from gpushape.geometry.kernels.sampling_cpu import sample_batch
from gpushape.geometry.margin import (
    BINS,
    MARGIN_POINTS,
    PRECISION,
    SHARE,
    SPANS,
    STRIDE,
    VOTE_BITS,
    bin_places,
)

Array = np.ndarray
CPU = torch.device("cpu")
CORNERS, LEAD = MARGIN_POINTS // STRIDE, max(SPANS)


def sample_with_margins(
    vertices: Tensor, bounds: Tensor, stride: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    given, limits, places = vertices.numpy().ravel(), bounds.numpy(), bin_places(CPU).numpy()
    count, points = len(limits) - 1, MARGIN_POINTS // stride
    samples, codes = np.empty((count, points, 2)), np.empty((count, len(SPANS) * BINS), np.int8)
    outputs = samples, np.empty(count), np.empty(count), codes

    def run(tile: slice) -> None:
        _describe(given, limits[tile.start :], places, *(output[tile] for output in outputs))

    in_threads(run, count, grain=64)
    kept, area, perimeter, margins = map(torch.from_numpy, outputs)
    return kept, area, perimeter, margins


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _describe(
    vertices: Array,
    bounds: Array,
    places: Array,
    samples: Array,
    areas: Array,
    lengths: Array,
    codes: Array,
) -> None:
    fine, stride = np.empty((1, MARGIN_POINTS), np.complex128), MARGIN_POINTS // samples.shape[1]
    for ring in range(len(samples)):
        sample_batch(vertices, bounds[ring:], fine, areas[ring:], lengths[ring:])
        for nth in range(samples.shape[1]):
            point = fine[0, np.uint64(nth * stride)]
            samples[ring, nth, 0], samples[ring, nth, 1] = point.real, point.imag
        unit = MARGIN_POINTS / 4 * (1 / lengths[ring]) if lengths[ring] else 0.0
        _vote(_angles(fine[0].view(np.float64), unit), places, codes[ring])


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _angles(points: Array, unit: float) -> Array:
    """From flat points [2000] to int32 [spans,CORNERS]."""
    # The smoothed points wrap round at both ends, and are dealt into a row for each phase.
    line = np.empty(MARGIN_POINTS + 2 * LEAD + 2)
    smooth = np.empty((2, STRIDE, CORNERS + 2 * LEAD // STRIDE))
    angles = np.empty((len(SPANS), CORNERS), int32)
    for axis in range(2):
        along = points[axis:]
        for i in range(MARGIN_POINTS):
            line[i + LEAD + 1] = (along[2 * i] - along[0]) * unit
        for i in range(LEAD + 1):
            line[i], line[-1 - i] = line[MARGIN_POINTS + i], line[2 * LEAD + 1 - i]
        for phase in range(STRIDE):
            row, source = smooth[axis, phase], line[phase:]
            for i in range(len(row)):
                row[i] = source[STRIDE * i] + 2 * source[STRIDE * i + 1] + source[STRIDE * i + 2]
    for nth, span in enumerate(SPANS):
        (x0, y0), (x1, y1) = _from(smooth, LEAD - span), _from(smooth, LEAD)
        (x2, y2), scale, found = _from(smooth, LEAD + span), PRECISION / span**2, angles[nth]
        for i in range(CORNERS):
            ax, ay, bx, by = x1[i] - x0[i], y1[i] - y0[i], x2[i] - x1[i], y2[i] - y1[i]
            dot, cross = (ax * bx + ay * by) * scale, (ax * by - ay * bx) * scale
            found[i] = direction(int32(np.rint(dot)), int32(np.rint(cross)))
    return angles


@numba.njit(inline="always")
def _from(smooth: Array, first: int) -> tuple[Array, Array]:
    phase, start = first % STRIDE, first // STRIDE
    return smooth[0, phase, start:], smooth[1, phase, start:]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _vote(angles: Array, places: Array, code: Array) -> None:
    tallies = np.zeros((len(SPANS), BINS), np.int64)  # by lower bin: how many << 32 | their places
    for i in range(CORNERS):
        for nth in range(len(SPANS)):
            place = places[np.uint32(angles[nth, i] + TURN // 2)]
            tallies[nth, np.uint32(place >> VOTE_BITS)] += (1 << 32) + place
    for nth in range(len(SPANS)):
        handed_on = 0
        for low in range(BINS):
            shares = tallies[nth, low] >> 32 << VOTE_BITS
            past = (tallies[nth, low] & 0xFFFFFFFF) - shares * low
            votes, handed_on = shares - past + handed_on, past
            code[nth * BINS + low] = np.rint(np.sqrt(votes * SHARE) * 127)
