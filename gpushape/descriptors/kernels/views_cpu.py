"""Views on the CPU: all the operations on a few shapes at a time, while they are in the cache."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.descriptors.views import LEAST_RADIUS, SLIMMEST, STRIDE, Chain
from gpushape.geometry.contours import POINTS
from gpushape.geometry.kernels.lattice_cpu import round_batch
from gpushape.geometry.kernels.rolling_cpu import roll_batch
from gpushape.geometry.kernels.sampling_cpu import sample_batch

Array = np.ndarray
_BATCH = 8


def apply_chains(points: Tensor, chains: list[Chain]) -> list[Tensor]:
    parents = np.array([[(), *chains].index(chain[:-1]) for chain in chains])
    radii = np.array([chain[-1] for chain in chains])
    done = np.empty((1 + len(chains), *points.shape), np.int32)
    done[0] = points.numpy()
    in_threads(lambda t: _apply(done, t.start, t.stop, parents, radii), len(points), grain=16)
    return list(torch.from_numpy(done[1:]))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _apply(done: Array, start: int, stop: int, parents: Array, radii: Array) -> None:
    for first in range(start, stop, _BATCH):
        count = min(_BATCH, stop - first)
        samples, unused = np.empty((count, POINTS), np.complex128), np.empty((count, 4))
        steps = np.empty((count, POINTS, 2), np.int8)
        for chain in range(len(radii)):
            polygons = _operate(done[parents[chain], first : first + count], radii[chain])
            bounds = np.arange(count + 1) * polygons.shape[1]
            sample_batch(polygons.ravel(), bounds, samples, np.empty(count), np.empty(count))
            round_batch(samples.view(np.float64).reshape(steps.shape), steps, unused)
            for shape in range(count):
                x, y, view = 0, 0, done[1 + chain, first + shape]
                for i in range(POINTS):
                    view[i, 0], view[i, 1] = x, y
                    x, y = x + steps[shape, i, 0], y + steps[shape, i, 1]


@numba.njit(error_model="numpy")
def _operate(points: Array, radius: float) -> Array:
    polygons = np.empty((len(points), POINTS // STRIDE if radius else POINTS, 2))
    sizes = np.empty(len(points))
    for shape in range(len(points)):
        centre, total, stretch = _moments(points[shape])
        roundness = np.sqrt(1 - stretch.real**2 - stretch.imag**2)
        spread = np.sqrt(total * roundness / 2)
        sizes[shape] = np.copysign(max(abs(radius) * spread, LEAST_RADIUS), radius)
        shear = stretch / (1 + roundness)
        for i in range(0 if radius else POINTS):
            z = complex(points[shape, i, 0], points[shape, i, 1]) - centre
            z -= shear * z.conjugate()
            polygons[shape, i, 0], polygons[shape, i, 1] = z.real, z.imag
    if radius:
        roll_batch(points[:, ::STRIDE], sizes, polygons)
    return polygons


@numba.njit(error_model="numpy")
def _moments(points: Array) -> tuple[complex, float, complex]:
    sx = sy = xx = yy = xy = 0
    for i in range(POINTS):
        x, y = points[i, 0], points[i, 1]
        sx, sy, xx, yy, xy = sx + x, sy + y, xx + x * x, yy + y * y, xy + x * y
    xx, yy, xy = POINTS * xx - sx * sx, POINTS * yy - sy * sy, POINTS * xy - sx * sy
    total = max((xx + yy) / POINTS, 1) * ((1 + SLIMMEST) / POINTS)
    return complex(sx / POINTS, sy / POINTS), total, complex(xx - yy, 2 * xy) / (POINTS**2 * total)
