"""Shape contexts on the CPU: one point's row at a time."""

import numba
import numpy as np
import torch
from numpy import int32, uint32
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.descriptors.contexts import RINGS, SECTORS
from gpushape.descriptors.inner import HOP_BITS, HOP_MASK
from gpushape.geometry.angles import TOLERANCE, TURN
from gpushape.geometry.kernels.angles_cpu import direction

Array = np.ndarray


def count_votes(points: Tensor, paths: Tensor, bounds: Tensor) -> Tensor:
    x, y = points.permute(2, 0, 1).contiguous().numpy()
    table, edges = paths.contiguous().numpy(), bounds.contiguous().numpy()
    votes = np.zeros((*x.shape, RINGS * SECTORS), np.uint8)

    def run(tile: slice) -> None:
        _count(x[tile], y[tile], table[tile], edges[tile], votes[tile])

    in_threads(run, len(votes), grain=4)
    return torch.from_numpy(votes)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _count(xs: Array, ys: Array, paths: Array, bounds: Array, votes: Array) -> None:
    n = xs.shape[1]
    angle, first_bin = np.empty(n, uint32), np.empty(n, uint32)
    for shape in range(len(votes)):
        x, y = xs[shape], ys[shape]
        for i in range(n):
            path, histogram, xi, yi = paths[shape, i], votes[shape, i], x[i], y[i]
            normal = direction(x[(i + 1) % n] - x[i - 1], y[(i + 1) % n] - y[i - 1]) + TURN // 4
            for j in range(n):
                angle[j] = direction(x[j] - xi, y[j] - yi) + 2 * TURN - normal
                first_bin[j] = 0
            for bound in bounds[shape]:
                for j in range(n):
                    first_bin[j] += SECTORS * (int32(path[j] >> HOP_BITS) > bound)
            for j in range(n):
                for lean in (-TOLERANCE - 1, TOLERANCE):
                    turned = uint32(angle[uint32(path[j] & HOP_MASK)] + lean) % uint32(TURN)
                    histogram[first_bin[j] + turned // uint32(TURN // SECTORS)] += j != i
