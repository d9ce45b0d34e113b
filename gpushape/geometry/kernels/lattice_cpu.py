"""Rounding to the lattice on the CPU: one outline at a time, while it is in the cache."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.lattice import STEP

Array = np.ndarray


def to_steps(points: Tensor) -> tuple[Tensor, Tensor]:
    given = np.ascontiguousarray(points.numpy(), np.float64)
    steps, frame = np.empty(given.shape, np.int8), np.empty((len(given), 4))
    in_threads(
        lambda tile: round_batch(given[tile], steps[tile], frame[tile]), len(given), grain=512
    )
    return torch.from_numpy(steps), torch.from_numpy(frame)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def round_batch(points: Array, steps: Array, frame: Array) -> None:
    n = points.shape[1]
    x, y = np.zeros(n + 1), np.zeros(n + 1)  # from the first point, which is also the last
    for item in range(len(points)):
        frame[item, 0], frame[item, 1] = points[item, 0, 0], points[item, 0, 1]
        for i in range(n):
            x[i], y[i] = points[item, i, 0] - frame[item, 0], points[item, i, 1] - frame[item, 1]
        longest, inward = 0.0, 0j
        for i in range(n):
            longest = max(longest, (x[i + 1] - x[i]) ** 2 + (y[i + 1] - y[i]) ** 2)
            inward += complex(x[i], y[i])
        unit = (inward / abs(inward) if inward else 1) * (np.sqrt(longest) if longest else 1) / STEP
        frame[item, 2], frame[item, 3] = unit.real, unit.imag
        cos, sin = (1 / unit).real, (1 / unit).imag
        for i in range(n):
            x[i], y[i] = np.rint(x[i] * cos - y[i] * sin), np.rint(x[i] * sin + y[i] * cos)
        for i in range(n):
            steps[item, i, 0], steps[item, i, 1] = x[i + 1] - x[i], y[i + 1] - y[i]
