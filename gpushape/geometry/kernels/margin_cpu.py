"""The margin on the CPU: one outline at a time, in loops that vectorise."""

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.angles import TURN
from gpushape.geometry.kernels.angles_cpu import direction
from gpushape.geometry.margin import (
    BINS,
    MARGIN_POINTS,
    PRECISION,
    SPANS,
    STRIDE,
    VOTE_BITS,
    bin_places,
)

Array = np.ndarray
CORNERS, LEAD = MARGIN_POINTS // STRIDE, max(SPANS)


def margin_votes(points: Tensor, unit: Tensor) -> Tensor:
    votes = np.zeros((len(points), len(SPANS), BINS + 1), int32)
    given, units, places = (
        points.contiguous().numpy(),
        unit.numpy(),
        bin_places(unit.device).numpy(),
    )
    in_threads(lambda t: _count(given[t], units[t], places, votes[t]), len(points), grain=32)
    return torch.from_numpy(votes[..., :BINS])


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _count(points: Array, units: Array, places: Array, votes: Array) -> None:
    # The smoothed points wrap round at both ends, and are dealt into a row for each phase.
    line = np.empty(MARGIN_POINTS + 2 * LEAD + 2)
    smooth = np.empty((2, STRIDE, CORNERS + 2 * LEAD // STRIDE))
    angles = np.empty((len(SPANS), CORNERS), int32)
    tallies = np.empty((len(SPANS), BINS), np.int64)  # by lower bin: how many << 32 | their places
    for item in range(len(points)):
        for axis in range(2):
            first, unit = points[item, 0, axis], units[item]
            for i in range(MARGIN_POINTS):
                line[i + LEAD + 1] = (points[item, i, axis] - first) * unit
            for i in range(LEAD + 1):
                line[i], line[-1 - i] = line[MARGIN_POINTS + i], line[2 * LEAD + 1 - i]
            for phase in range(STRIDE):
                row, source = smooth[axis, phase], line[phase:]
                for i in range(len(row)):
                    row[i] = (
                        source[STRIDE * i] + 2 * source[STRIDE * i + 1] + source[STRIDE * i + 2]
                    )
        for nth, span in enumerate(SPANS):
            (x0, y0), (x1, y1) = _from(smooth, LEAD - span), _from(smooth, LEAD)
            (x2, y2), scale, found = _from(smooth, LEAD + span), PRECISION / span**2, angles[nth]
            for i in range(CORNERS):
                ax, ay, bx, by = x1[i] - x0[i], y1[i] - y0[i], x2[i] - x1[i], y2[i] - y1[i]
                along, across = (ax * bx + ay * by) * scale, (ax * by - ay * bx) * scale
                found[i] = direction(int32(np.rint(along)), int32(np.rint(across)))
        tallies[:] = 0
        for i in range(CORNERS):
            for nth in range(len(SPANS)):
                place = places[np.uint32(angles[nth, i] + TURN // 2)]
                tallies[nth, np.uint32(place >> VOTE_BITS)] += (1 << 32) + place
        for nth in range(len(SPANS)):
            for low in range(BINS):
                shares = tallies[nth, low] >> 32 << VOTE_BITS
                past = (tallies[nth, low] & 0xFFFFFFFF) - shares * low
                votes[item, nth, low] += shares - past
                votes[item, nth, low + 1] += past


@numba.njit(inline="always")
def _from(smooth: Array, first: int) -> tuple[Array, Array]:
    return smooth[0, first % STRIDE, first // STRIDE :], smooth[
        1, first % STRIDE, first // STRIDE :
    ]
