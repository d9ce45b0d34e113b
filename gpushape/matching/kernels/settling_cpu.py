"""Settling on the CPU: one shape at a time, with a vector of points looking for their edges."""

import cmath

import numba
import numpy as np
import torch
from numpy import float32, int32
from torch import Tensor

from gpushape.compute.lanes import filled, load, store, where
from gpushape.geometry.lattice import STEP
from gpushape.matching.settling import DAMPING, FACING, Boundaries, Probes

Array = np.ndarray
LANES = 32

compiled = numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"contract"})


def nearest_marks(marks: Tensor, among: Tensor) -> Tensor:
    count = marks.shape[1]
    padded = np.zeros((len(marks), 4, count + -count % LANES), float32)
    padded[..., :count] = marks.mT.numpy()
    nearest = np.empty((len(marks), padded.shape[2]), int32)
    for ours, theirs, found in zip(padded, among.contiguous().numpy(), nearest, strict=True):
        _choose(ours, theirs, found)
    return torch.from_numpy(nearest[:, :count]).long()


def settle(
    mirrored: Tensor,
    factors: Tensor,
    shifts: Tensor,
    probes: Probes,
    boundaries: Boundaries,
    reaches: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    moved = factors.clone(), shifts.clone(), torch.empty_like(factors.real)
    given = (
        mirrored,
        *vars(probes).values(),
        *vars(boundaries).values(),
        boundaries.marks(),
        reaches,
    )
    _settle(*(column.contiguous().numpy() for column in (*moved, *given)))
    return moved


@compiled
def _choose(marks: Array, among: Array, nearest: Array) -> None:
    """For [4,P], with P a multiple of LANES, the nearest among [4,E]."""
    count = len(nearest)
    for at in range(0, count, LANES):
        x, y = load(marks, at, LANES), load(marks, count + at, LANES)
        u, v = load(marks, 2 * count + at, LANES), load(marks, 3 * count + at, LANES)
        least, chosen = filled(float32(np.inf), LANES), filled(int32(0), LANES)
        for edge in range(among.shape[1]):
            a, b = x - among[0, edge], y - among[1, edge]
            c, d = u - among[2, edge], v - among[3, edge]
            squares = a * a + b * b + c * c + d * d
            chosen = where(squares < least, filled(int32(edge), LANES), chosen)
            least = min(squares, least)
        store(nearest, at, chosen)


@compiled
def _settle(
    factors: Array, shifts: Array, support: Array, mirrored: Array,
    points: Array, tangents: Array, weights: Array,
    starts: Array, edges: Array, among: Array, reaches: Array,
) -> None:  # fmt: skip
    poses, count = factors.shape[1], len(points)
    marks = np.zeros((4, poses * count + -(poses * count) % LANES), float32)
    nearest, system = np.empty(marks.shape[1], int32), np.empty((4, 5))
    # A mirrored pose settles the mirror image, whose ring runs the other way.
    sides = np.stack((points, points.conj())), np.stack((tangents, -tangents.conj()))
    for shape in range(len(factors)):
        lengths = np.abs(edges[shape])
        for reach in reaches:
            for pose in range(poses):
                side, factor = int(mirrored[shape, pose]), factors[shape, pose]
                turn = factor * float32(STEP / abs(factor))
                for i in range(count):
                    point, heading = (
                        sides[0][side, i] * factor + shifts[shape, pose],
                        sides[1][side, i] * turn,
                    )
                    at = pose * count + i
                    marks[0, at], marks[1, at] = point.real, point.imag
                    marks[2, at], marks[3, at] = heading.real, heading.imag
            _choose(marks, among[shape], nearest)
            for pose in range(poses):
                side, factor = int(mirrored[shape, pose]), factors[shape, pose]
                support[shape, pose] = _gather(
                    sides[0][side], sides[1][side], weights, factor, shifts[shape, pose], reach,
                    starts[shape], edges[shape], lengths, nearest[pose * count :], system,
                )  # fmt: skip
                shift, growth = _solve(system, DAMPING * weights.sum())
                shifts[shape, pose] += factor * shift
                factors[shape, pose] *= cmath.exp(growth)


@compiled
def _gather(
    points: Array, tangents: Array, weights: Array, factor: complex, shift: complex, reach: float,
    starts: Array, edges: Array, lengths: Array, nearest: Array, system: Array,
) -> float:  # fmt: skip
    """Fills the normal equations [4,5], and returns the weight in reach."""
    system[:] = 0
    back, scale, support = 1 / factor, abs(factor), 0.0
    for i in range(len(points)):
        edge = nearest[i]
        tangent = edges[edge] * back * (scale / lengths[edge])
        offset = (points[i] + (shift - starts[edge]) * back) * tangent.conjugate()
        beyond = offset.real - min(max(offset.real, 0), lengths[edge] / scale)
        facing = ((tangent * tangents[i].conjugate()).real - FACING[0]) / (FACING[1] - FACING[0])
        spread = 1 + (offset.imag**2 + beyond**2) / reach**2
        weight = weights[i] * min(max(facing, 0), 1) / spread**2
        lever = 1j * tangent * points[i].conjugate()
        slopes = -tangent.imag, tangent.real, lever.real, lever.imag, -offset.imag
        for row in range(4):
            for column in range(row, 5):
                system[row, column] += weight * slopes[row] * slopes[column]
        support += weight
    return support


@compiled
def _solve(system: Array, damping: float) -> tuple[complex, complex]:
    """By elimination, from the upper half of a symmetric system."""
    for row in range(4):
        system[row, row] += damping
        for below in range(row + 1, 4):
            ratio = system[row, below] / system[row, row]
            for column in range(below, 5):
                system[below, column] -= ratio * system[row, column]
    for row in range(3, -1, -1):
        for column in range(row + 1, 4):
            system[row, 4] -= system[row, column] * system[column, 4]
        system[row, 4] /= system[row, row]
    for row in range(4):
        system[row, 4] = min(max(system[row, 4], -1), 1) if np.isfinite(system[row, 4]) else 0
    return complex(system[0, 4], system[1, 4]), complex(system[2, 4], system[3, 4])
