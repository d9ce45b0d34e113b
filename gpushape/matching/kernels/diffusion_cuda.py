"""Sparse × dense steps in Triton, with wide loads."""

from inspect import unwrap

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.matching import diffusion

ROWS, COLUMNS = 8, 128  # to a program
MOST_NEIGHBOURS = 64  # the loop over them is unrolled


def sparse_steps(rows: Tensor, neighbours: Tensor, weights: Tensor, steps: int) -> Tensor:
    (count, width), k = rows.shape, neighbours.shape[1]
    if k > MOST_NEIGHBOURS:
        return unwrap(diffusion.sparse_steps)(rows, neighbours, weights, steps)
    grid = (triton.cdiv(count, ROWS), triton.cdiv(width, COLUMNS))
    graph = neighbours.contiguous(), weights.contiguous()
    buffers = torch.empty_like(rows), torch.empty_like(rows)
    for step in range(steps):
        _step[grid](rows, *graph, buffers[step % 2], count, width, K=k, B_R=ROWS, B_C=COLUMNS)
        rows = buffers[step % 2]
    return rows


@triton.jit(do_not_specialize=["count"])
def _step(
    source: tl.tensor, neighbours: tl.tensor, weights: tl.tensor, target: tl.tensor,
    count: tl.int32, width: tl.int32, K: tl.constexpr, B_R: tl.constexpr, B_C: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * B_R + tl.arange(0, B_R)[:, None]
    column = tl.program_id(1) * B_C + tl.arange(0, B_C)[None, :]
    inside = (row < count) & (column < width)
    total = tl.zeros((B_R, B_C), tl.float32)
    for j in tl.static_range(K):
        neighbour = tl.load(neighbours + row * K + j, row < count, 0)
        weight = tl.load(weights + row * K + j, row < count, 0)
        total += weight * tl.load(source + neighbour * width + column, inside & (weight > 0), 0)
    tl.store(target + row * width + column, total, inside)
