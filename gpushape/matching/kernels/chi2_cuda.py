"""The χ² formula in Triton, without the passes through memory."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.matching.chi2 import working_dtype

PAIRS = 16  # to a program


def chi2_of_pairs(
    a: Tensor, b: Tensor, rows: Tensor, columns: Tensor, weights: Tensor | None
) -> Tensor:
    dtype = working_dtype(a, b)
    weights = a.new_ones(a.shape[1], dtype=dtype) if weights is None else weights.to(dtype)
    result = torch.empty(len(rows), dtype=torch.float32, device=a.device)
    tensors = (x.contiguous() for x in (a, b, weights, rows, columns))
    _measure[(triton.cdiv(len(rows), PAIRS),)](
        *tensors, result, len(rows), a.shape[1], B_P=PAIRS, B_K=128
    )
    return result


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
        total += tl.where(x != y, (x - y) / (x + y) * (x - y), 0) * tl.load(
            weights + k, k < bins, 0
        )
    tl.store(result + pair, tl.sum(total, 1) / 2, pair < pairs)
