"""Nearest edges on the CPU, with the arithmetic running along a shape's edges."""

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

Array = np.ndarray


def nearest_marks(marks: Tensor, among: Tensor) -> Tensor:
    nearest = np.empty(marks.shape[:2], np.int64)
    _choose(marks.contiguous().numpy(), among.contiguous().numpy(), nearest)
    return torch.from_numpy(nearest)


@numba.njit(nogil=True, cache=True, fastmath={"contract"})
def _choose(marks: Array, among: Array, nearest: Array) -> None:
    squares = np.empty(among.shape[2], np.float32)
    bits = squares.view(int32)  # they sort as the squares do, and their minimum is vectorised
    for shape in range(len(marks)):
        ours, theirs = marks[shape], among[shape]
        for point in range(len(ours)):
            x, y, u, v = ours[point, 0], ours[point, 1], ours[point, 2], ours[point, 3]
            for edge in range(len(squares)):
                squares[edge] = (theirs[0, edge] - x) ** 2 + (theirs[1, edge] - y) ** 2
                squares[edge] += (theirs[2, edge] - u) ** 2 + (theirs[3, edge] - v) ** 2
            least, first = int32(2**31 - 1), int32(len(bits))
            for edge in range(len(bits)):
                least = min(least, bits[edge])
            for edge in range(len(bits)):
                first = min(first, int32(edge) if bits[edge] == least else int32(len(bits)))
            nearest[shape, point] = first
