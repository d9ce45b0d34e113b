"""The χ² formula in Triton, without the passes through memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.matching.chi2 import working_dtype

PAIRS = 16  # to a program, from a list
SIDE = 64  # of the square of pairs that a program takes from a matrix


def chi2_by_formula(a: Tensor, b: Tensor, weights: Tensor | None) -> Tensor:
    by_bin = (rows.T.contiguous() for rows in (a, b))
    result = torch.empty(len(a), len(b), dtype=torch.float32, device=a.device)
    _measure_all[(triton.cdiv(len(a), SIDE) * triton.cdiv(len(b), SIDE),)](
        *by_bin, _weights(a, b, weights), result, len(a), len(b), a.shape[1], SIDE=SIDE
    )
    return result


def chi2_of_pairs(
    a: Tensor, b: Tensor, rows: Tensor, columns: Tensor, weights: Tensor | None
) -> Tensor:
    result = torch.empty(len(rows), dtype=torch.float32, device=a.device)
    tensors = (x.contiguous() for x in (a, b, _weights(a, b, weights), rows, columns))
    _measure[(triton.cdiv(len(rows), PAIRS),)](
        *tensors, result, len(rows), a.shape[1], B_P=PAIRS, B_K=128
    )
    return result


def _weights(a: Tensor, b: Tensor, weights: Tensor | None) -> Tensor:
    """The kernels work in the weights' type."""
    dtype = working_dtype(a, b)
    return a.new_ones(a.shape[1], dtype=dtype) if weights is None else weights.to(dtype)


@triton.jit(do_not_specialize=["height", "width", "bins"])
def _measure_all(
    a: tl.tensor, b: tl.tensor, weights: tl.tensor, result: tl.tensor,
    height: tl.int32, width: tl.int32, bins: tl.int32, SIDE: tl.constexpr,
) -> None:  # fmt: skip
    across = tl.cdiv(width, SIDE)
    i = tl.program_id(0) // across * SIDE + tl.arange(0, SIDE)[:, None]
    j = tl.program_id(0) % across * SIDE + tl.arange(0, SIDE)[None, :]
    total = tl.zeros((SIDE, SIDE), weights.dtype.element_ty)
    for k in range(bins):
        x = tl.load(a + i, i < height, 0).to(total.dtype)
        y = tl.load(b + j, j < width, 0).to(total.dtype)
        total += _term(x, y) * tl.load(weights + k)
        a, b = a + height, b + width
    tl.store(result + i.to(tl.int64) * width + j, total / 2, (i < height) & (j < width))


@triton.jit
def _term(x: tl.tensor, y: tl.tensor) -> tl.tensor:
    return (x - y) / (tl.maximum(x, 1.2e-38) + y) * (x - y)


@triton.jit(do_not_specialize=["pairs"])
def _measure(
    a: tl.tensor, b: tl.tensor, weights: tl.tensor, rows: tl.tensor, columns: tl.tensor,
    result: tl.tensor, pairs: tl.int64, bins: tl.int32, B_P: tl.constexpr, B_K: tl.constexpr,
) -> None:  # fmt: skip
    pair = tl.program_id(0).to(tl.int64) * B_P + tl.arange(0, B_P)
    first = a + tl.load(rows + pair, pair < pairs, 0)[:, None] * bins
    second = b + tl.load(columns + pair, pair < pairs, 0)[:, None] * bins
    total = tl.zeros((B_P, B_K), weights.dtype.element_ty)
    for start in range(0, bins, B_K):
        k = start + tl.arange(0, B_K)[None, :]
        x = tl.load(first + k, k < bins, 0).to(total.dtype)
        y = tl.load(second + k, k < bins, 0).to(total.dtype)
        total += _term(x, y) * tl.load(weights + k, k < bins, 0)
    tl.store(result + pair, tl.sum(total, 1) / 2, pair < pairs)
