"""Shape contexts in Triton: a warp counts the votes for a few points in turn."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.descriptors import contexts, inner
from gpushape.geometry.kernels.angles_cuda import TOLERANCE, TURN, direction

RINGS, SECTORS = tl.constexpr(contexts.RINGS), tl.constexpr(contexts.SECTORS)
HOP_BITS, HOP_MASK = tl.constexpr(inner.HOP_BITS), tl.constexpr(inner.HOP_MASK)
ROWS = 16  # to a program


def count_votes(points: Tensor, paths: Tensor, bounds: Tensor) -> Tensor:
    count, n, _ = points.shape
    bins = contexts.RINGS * contexts.SECTORS
    votes = points.new_empty(count, n, bins, dtype=torch.uint8)
    _count[(count, triton.cdiv(n, ROWS))](
        points.contiguous(), paths.contiguous(), bounds.contiguous(), votes, N=n, ROWS=ROWS,
        B_N=triton.next_power_of_2(n), B_BINS=triton.next_power_of_2(bins), num_warps=1,
    )  # fmt: skip
    return votes


@triton.jit
def _count(
    points: tl.tensor, paths: tl.tensor, bounds: tl.tensor, votes: tl.tensor,
    N: tl.constexpr, ROWS: tl.constexpr, B_N: tl.constexpr, B_BINS: tl.constexpr,
) -> None:  # fmt: skip
    shape, first = tl.program_id(0).to(tl.int64), tl.program_id(1) * ROWS
    xy, j, bins = points + shape * N * 2, tl.arange(0, B_N), tl.arange(0, B_BINS)
    for i in range(first, tl.minimum(first + ROWS, N)):
        path = tl.load(paths + (shape * N + i) * N + j, j < N, 0)
        ring = tl.zeros_like(path)
        for edge in tl.static_range(RINGS - 1):
            ring += (path >> HOP_BITS > tl.load(bounds + shape * (RINGS - 1) + edge)).to(tl.int32)
        normal = _heading(xy, (i + N - 1) % N, (i + 1) % N) + TURN // 4
        angle = _heading(xy, i, path & HOP_MASK) - normal + 2 * TURN
        voters = (j < N) & (j != i)
        before = ring * SECTORS + (angle - TOLERANCE - 1) % TURN // (TURN // SECTORS)
        after = ring * SECTORS + (angle + TOLERANCE) % TURN // (TURN // SECTORS)
        total = tl.histogram(before, B_BINS, mask=voters) + tl.histogram(after, B_BINS, mask=voters)
        target = votes + (shape * N + i) * RINGS * SECTORS + bins
        tl.store(target, total.to(tl.uint8), bins < RINGS * SECTORS)


@triton.jit
def _heading(xy: tl.tensor, start: tl.tensor, end: tl.tensor) -> tl.tensor:
    dx = tl.load(xy + 2 * end) - tl.load(xy + 2 * start)
    return direction(dx, tl.load(xy + 2 * end + 1) - tl.load(xy + 2 * start + 1))
