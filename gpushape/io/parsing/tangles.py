"""Tells an outline that crosses itself here and there from points in no order."""

import numpy as np

from gpushape.errors import InputError
from gpushape.io.limits import check_limit

_MAX_CROSSINGS = 50_000  # of one ring
_PROBES = 64  # the edges whose crossings are counted


def refuse_tangle(ring: np.ndarray) -> None:
    if (crossings := _crossings(ring)) > len(ring) + 8:
        raise InputError("it crosses itself all over, so its points are not in order round a shape")
    check_limit(crossings, _MAX_CROSSINGS, "self-crossings")


def _crossings(ring: np.ndarray) -> float:
    """An estimate, from edges at even distances along the ring. Finding them all is quadratic."""
    points = (ring - ring[0]) @ [1, 1j] / max(np.ptp(ring, axis=0).max(), 1e-100)
    edges = np.roll(points, -1) - points
    reach = np.abs(edges).cumsum()
    probes = reach.searchsorted((np.arange(_PROBES) + 0.5) * reach[-1] / _PROBES)
    total = 0.0
    for probe, hits in zip(*np.unique(probes, return_counts=True), strict=True):
        if edge := edges[probe]:
            start = (points - points[probe]) / edge  # the probe now runs from 0 to 1
            end = np.roll(start, -1)
            across = start.imag * end.imag < -1e-12
            start, end = start[across], end[across]
            at = (start.real * end.imag - end.real * start.imag) / (end.imag - start.imag)
            total += np.count_nonzero((at > 0) & (at < 1)) * hits / abs(edge)
    return total * reach[-1] / _PROBES / 2
