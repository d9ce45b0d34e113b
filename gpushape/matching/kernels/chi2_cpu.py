"""The χ² formula on the CPU, without the passes through memory."""

from functools import partial
from inspect import unwrap

import numba
import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from gpushape.compute.lanes import aligned, filled, load, reciprocal, store
from gpushape.compute.threads import in_threads
from gpushape.compute.tiling import pair_matrix
from gpushape.matching.chi2 import chi2_by_formula as by_definition
from gpushape.matching.chi2 import working_dtype

Array = np.ndarray
LANES = 64  # rows of `b`, side by side
BINS = 256  # of those, which stay in the cache while all of `a` passes
_FEW = 48  # rows, which do not repay laying the others out
_TINY = np.finfo(np.float32).tiny


def chi2_by_formula(a: Tensor, b: Tensor, weights: Tensor | None) -> Tensor:
    if min(len(a), len(b)) < _FEW or working_dtype(a, b) != torch.float32:
        return unwrap(by_definition)(a, b, weights)

    def weighted(rows: Tensor) -> Array:
        return (rows.float() if weights is None else rows * weights.float()).contiguous().numpy()

    def block(own: Array, columns: slice) -> Tensor:
        others = weighted(b[columns])
        result = np.empty((len(own), len(others)), np.float32)

        def run(panels: slice) -> None:
            _measure_all(own, others, panels.start * LANES, panels.stop * LANES, result)

        in_threads(run, -(-len(others) // LANES), grain=1)
        return torch.from_numpy(result)

    size = len(a), len(b)
    return pair_matrix(
        lambda rows: partial(block, weighted(a[rows])), size, 8 * a.shape[1], a.device, b is a
    )


def chi2_of_pairs(
    a: Tensor, b: Tensor, rows: Tensor, columns: Tensor, weights: Tensor | None
) -> Tensor:
    dtype = working_dtype(a, b)
    weights = torch.ones(a.shape[1]) if weights is None else weights
    x, y, w = (values.to(dtype).contiguous().numpy() for values in (a, b, weights))
    i, j, result = (
        rows.contiguous().numpy(),
        columns.contiguous().numpy(),
        np.empty(len(rows), "f4"),
    )
    tiny = np.finfo(x.dtype).tiny

    def run(tile: slice) -> None:
        _measure(x, y, w, tiny, i[tile], j[tile], result[tile])

    in_threads(run, len(result), grain=1 + (1 << 20) // a.shape[1])
    return torch.from_numpy(result)


@numba.njit(nogil=True, cache=True)
def _measure_all(a: Array, b: Array, start: int, stop: int, result: Array) -> None:
    """Fills the columns from `start` to `stop`."""
    panel, sums = aligned(BINS * LANES, np.float32), aligned(len(a) * LANES, np.float32)
    for first in range(start, stop, LANES):
        panel[:], sums[:], width = 1, 0, min(LANES, len(b) - first)
        for low in range(0, a.shape[1], BINS):
            bins = min(BINS, a.shape[1] - low)
            for lane in range(width):
                for k in range(bins):
                    panel[k * LANES + lane] = b[first + lane, low + k]
            for row in range(len(a)):
                total = filled(np.float32(0), LANES)
                for k in range(bins):
                    x, ys = a[row, uint64(low + k)], load(panel, k * LANES, LANES)
                    total = total + (ys - x) * reciprocal(ys + max(x, _TINY)) * (ys - x)
                store(sums, row * LANES, load(sums, row * LANES, LANES) + total)
        for row in range(len(a)):
            for lane in range(width):
                result[row, first + lane] = sums[row * LANES + lane] / 2


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _measure(
    a: Array, b: Array, weights: Array, tiny: float, rows: Array, columns: Array, result: Array
) -> None:
    for pair in range(len(result)):
        x, y, total = a[rows[pair]], b[columns[pair]], tiny - tiny
        for k in range(len(x)):
            total += _term(x[k], y[k], weights[k], tiny)
        result[pair] = total / 2


@numba.njit(error_model="numpy", fastmath=False)
def _term(x: float, y: float, weight: float, tiny: float) -> float:
    """In just this order, since the square of a small gap would underflow."""
    return (x - y) / max(x + y, tiny) * ((x - y) * weight)
