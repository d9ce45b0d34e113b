"""The χ² formula on the CPU, without the passes through memory."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.matching.chi2 import working_dtype

Array = np.ndarray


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


@numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _measure(
    a: Array, b: Array, weights: Array, tiny: float, rows: Array, columns: Array, result: Array
) -> None:
    for pair in range(len(result)):
        x, y, total = a[rows[pair]], b[columns[pair]], tiny - tiny
        for k in range(len(x)):
            gap = x[k] - y[k]
            total += gap / max(x[k] + y[k], tiny) * (gap * weights[k])
        result[pair] = total / 2
