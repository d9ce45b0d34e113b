"""Resampling on the CPU: one ring at a time, while it is in the cache."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.sampling import LEAN, PROBE, TIE

Array = np.ndarray


def sample_rings(vertices: Tensor, bounds: Tensor, points: int) -> tuple[Tensor, Tensor, Tensor]:
    rings, limits = len(bounds) - 1, bounds.numpy()
    z = np.ascontiguousarray(vertices.numpy(), np.float64).view(np.complex128)[:, 0]
    samples, area, perimeter = np.zeros((rings, points), complex), np.zeros(rings), np.zeros(rings)

    def run(tile: slice) -> None:
        _sample(z, limits[tile.start : tile.stop + 1], samples[tile], area[tile], perimeter[tile])

    in_threads(run, rings, grain=64)
    sampled = torch.view_as_real(torch.from_numpy(samples))
    return sampled, torch.from_numpy(area), torch.from_numpy(perimeter)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _sample(vertices: Array, bounds: Array, samples: Array, areas: Array, lengths: Array) -> None:
    for ring in range(len(samples)):
        size = bounds[ring + 1] - bounds[ring]
        if size == 0:
            continue
        origin = vertices[bounds[ring]]
        z, reached = np.empty(size + 1, np.complex128), np.empty(size + 1)
        for vertex in range(size):
            z[vertex] = vertices[bounds[ring] + vertex] - origin
        z[size], reached[0] = 0, 0
        area, perimeter, centroid = 0.0, 0.0, 0j
        for vertex in range(size):
            edge = z[vertex + 1] - z[vertex]
            length = np.sqrt(_squared(edge))
            area += z[vertex].real * edge.imag - z[vertex].imag * edge.real
            centroid += _scaled(z[vertex] + z[vertex + 1], length)
            perimeter += length
            reached[vertex + 1] = perimeter
        areas[ring], lengths[ring] = abs(area) / 2, perimeter
        if not 0 < perimeter < np.inf:
            samples[ring] = origin
            continue
        heading = -perimeter if area < 0 else perimeter
        on = _start(z, reached, _scaled(centroid, 0.5 / perimeter), heading)
        start, step = reached[on], heading / samples.shape[1]
        for sample in range(samples.shape[1]):
            arc = _wrapped(start + step * sample, perimeter)
            while not reached[on] <= arc < reached[on + 1]:
                on += 1 if step > 0 else -1
                on = 0 if on == size else size - 1 if on < 0 else on
            samples[ring, sample] = origin + _between(z, reached, on, arc)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _start(z: Array, reached: Array, centroid: complex, heading: float) -> int:
    farthest, best, start = 0.0, -1.0, 0
    for vertex in range(len(z) - 1):
        farthest = max(farthest, _squared(z[vertex] - centroid))
    for vertex in range(len(z) - 1):
        if _squared(z[vertex] - centroid) < farthest * (1 - TIE):
            continue
        merit = 0.0
        for share, weight in ((PROBE, LEAN), (-PROBE, 1.0)):
            arc = _wrapped(reached[vertex] + heading * share, reached[-1])
            on, beyond = 0, len(z) - 1
            while beyond - on > 1:
                middle = (on + beyond) // 2
                on, beyond = (middle, beyond) if reached[middle] <= arc else (on, middle)
            merit += weight * _squared(_between(z, reached, on, arc) - centroid)
        if merit * (1 - 1e-10) > best:
            best, start = merit, vertex
    return start


@numba.njit(error_model="numpy")
def _between(z: Array, reached: Array, on: int, arc: float) -> complex:
    return z[on] + _scaled(z[on + 1] - z[on], (arc - reached[on]) / (reached[on + 1] - reached[on]))


@numba.njit
def _wrapped(arc: float, perimeter: float) -> float:
    arc += perimeter * (arc < 0)
    return arc - perimeter * (arc >= perimeter)


@numba.njit
def _scaled(z: complex, factor: float) -> complex:
    return complex(z.real * factor, z.imag * factor)


@numba.njit
def _squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag
