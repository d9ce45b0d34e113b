"""Resampling on the CPU: one ring at a time, while it is in the cache.

Indices are unsigned, since Numba checks signed ones for counting from the end.
"""

import numba
import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.sampling import LEAN, PROBE, TIE

Array = np.ndarray


def sample_rings(vertices: Tensor, bounds: Tensor, points: int) -> tuple[Tensor, Tensor, Tensor]:
    rings, limits, given = len(bounds) - 1, bounds.numpy(), vertices.numpy().ravel()
    samples, area, perimeter = np.empty((rings, points), complex), np.zeros(rings), np.zeros(rings)

    def run(tile: slice) -> None:
        own = limits[tile.start : tile.stop + 1]
        sample_batch(given, own, samples[tile], area[tile], perimeter[tile])

    in_threads(run, rings, grain=64)
    sampled = torch.from_numpy(samples.view(np.float64).reshape(rings, points, 2))
    return sampled, torch.from_numpy(area), torch.from_numpy(perimeter)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def sample_batch(
    vertices: Array, bounds: Array, samples: Array, areas: Array, lengths: Array
) -> None:
    for ring in range(len(samples)):
        given = vertices[2 * bounds[ring] : 2 * bounds[ring + 1]]
        size = len(given) // 2
        origin = complex(np.float64(given[0]), np.float64(given[1])) if size else 0j
        x, y, reached = np.empty(size + 1), np.empty(size + 1), np.empty(size + 1)
        for vertex in range(size):
            x[vertex] = given[2 * vertex] - origin.real
            y[vertex] = given[2 * vertex + 1] - origin.imag
        x[size] = y[size] = 0
        area, centroid = _measure(x, y, reached)
        areas[ring], lengths[ring] = abs(area) / 2, reached[size]
        if 0 < reached[size] < np.inf:
            heading = -reached[size] if area < 0 else reached[size]
            start = _start(x, y, reached, centroid, heading)
            _space(x, y, reached, start, area < 0, origin, samples[ring])
        else:
            samples[ring] = origin


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _measure(x: Array, y: Array, reached: Array) -> tuple[float, complex]:
    """Fills in the arc length at each vertex. Returns twice the signed area, and the centroid."""
    for vertex in range(len(x) - 1):  # apart from the sums, so that it vectorises
        reached[vertex] = np.sqrt(
            (x[vertex + 1] - x[vertex]) ** 2 + (y[vertex + 1] - y[vertex]) ** 2
        )
    area = perimeter = across = down = 0.0
    for vertex in range(len(x) - 1):
        length, reached[vertex] = reached[vertex], perimeter
        area += x[vertex] * (y[vertex + 1] - y[vertex]) - y[vertex] * (x[vertex + 1] - x[vertex])
        across += (x[vertex] + x[vertex + 1]) * length
        down += (y[vertex] + y[vertex + 1]) * length
        perimeter += length
    reached[-1] = perimeter
    return area, complex(across * (0.5 / perimeter), down * (0.5 / perimeter))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _start(x: Array, y: Array, reached: Array, centroid: complex, heading: float) -> int:
    radii = np.empty(len(x) - 1)
    for vertex in range(len(radii)):
        radii[vertex] = _squared(complex(x[vertex], y[vertex]) - centroid)
    # Positive floats sort as their bits do, and a search among integers vectorises.
    bits, highest = radii.view(np.int64), 0
    for vertex in range(len(bits)):
        highest = max(highest, bits[vertex])
    tied, best, start = np.int64(highest).view(np.float64) * (1 - TIE), -1.0, 0
    for vertex in range(len(radii)):
        if radii[vertex] < tied:
            continue
        merit = 0.0
        for share, weight in ((PROBE, LEAN), (-PROBE, 1.0)):
            arc = _wrapped(reached[vertex] + heading * share, reached[-1])
            merit += weight * _squared(_at(x, y, reached, arc) - centroid)
        if merit * (1 - 1e-10) > best:
            best, start = merit, vertex
    return start


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _space(
    x: Array, y: Array, reached: Array, start: int, backward: bool, origin: complex, out: Array
) -> None:
    """The samples lie in slots a step apart, counted from the first vertex.

    Walking from edge to edge would mispredict a branch at most of them, so each edge marks its
    first slot in a table instead.
    """
    count, size = len(out), len(x) - 1
    density = count / reached[-1]
    own = min(int(reached[start] * density), count - 1)  # the start's slot
    phase = reached[start] * density - own
    marks, slots, slopes = np.zeros(count + 2, np.uint32), np.empty(size), np.empty(2 * size)
    for edge in range(size):
        span = (reached[edge + 1] - reached[edge]) * density
        slots[edge], inverse = reached[edge] * density - phase, 1 / span if span > 1e-200 else 0
        slopes[2 * edge] = (x[edge + 1] - x[edge]) * inverse
        slopes[2 * edge + 1] = (y[edge + 1] - y[edge]) * inverse
    for edge in range(size):
        marks[uint64(np.int64(np.ceil(max(slots[edge], 0))))] = edge
    on, onward = uint64(0), -1 if backward else 1
    sample = -own * onward % count
    for slot in range(count):
        on = max(on, uint64(marks[slot]))
        past, slope = slot - slots[on], on + on
        point = complex(x[on] + slopes[slope] * past, y[on] + slopes[slope + uint64(1)] * past)
        out[uint64(sample)], sample = origin + point, sample + onward
        if uint64(sample) >= uint64(count):
            sample -= count * onward
    out[0] = origin + complex(x[start], y[start])


@numba.njit(inline="always")
def _at(x: Array, y: Array, reached: Array, arc: float) -> complex:
    on, beyond = 0, len(reached) - 1
    while beyond - on > 1:
        middle = (on + beyond) // 2
        on, beyond = (middle, beyond) if reached[middle] <= arc else (on, middle)
    share = (arc - reached[on]) / (reached[on + 1] - reached[on])
    return complex(x[on] + (x[on + 1] - x[on]) * share, y[on] + (y[on + 1] - y[on]) * share)


@numba.njit(inline="always")
def _wrapped(arc: float, perimeter: float) -> float:
    arc = arc + perimeter if arc < 0 else arc
    return arc - perimeter if arc >= perimeter else arc


@numba.njit(inline="always")
def _squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag
