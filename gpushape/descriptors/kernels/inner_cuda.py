"""Inner distances in Triton: one shape's whole table stays in a program's registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.descriptors import inner

BLOCKED = tl.constexpr(inner.BLOCKED)
FINENESS = tl.constexpr(inner.FINENESS)
HOP_BITS = tl.constexpr(inner.HOP_BITS)


def shortest_paths(points: Tensor) -> Tensor:
    count, n, _ = points.shape
    paths = points.new_empty(count, n, n, dtype=torch.int32)
    _chords[(count, triton.cdiv(n, 16))](
        points.contiguous(), paths, N=n, B_N=triton.next_power_of_2(n), B_I=16, num_warps=4
    )
    _search[(count,)](paths, N=n, B_N=triton.next_power_of_2(n), num_warps=8)
    return paths


@triton.jit
def _chords(
    points: tl.tensor, paths: tl.tensor, N: tl.constexpr, B_N: tl.constexpr, B_I: tl.constexpr
) -> None:
    shape = tl.program_id(0).to(tl.int64)
    xy = points + shape * N * 2
    i, j = tl.program_id(1) * B_I + tl.arange(0, B_I)[:, None], tl.arange(0, B_N)[None, :]
    xi, yi = _point(xy, i, N)
    xj, yj = _point(xy, j, N)
    dx, dy = xj - xi, yj - yi
    visible = _inward(xy, i, dx, dy, N) & _inward(xy, j, -dx, -dy, N)

    x, y = _point(xy, N - 1, N)
    before = (dx * (y - yi) - dy * (x - xi)).to(tl.float32)
    crossing = tl.zeros_like(dx) != 0
    for k in range(N):
        next_x, next_y = _point(xy, k, N)
        after = (dx * (next_y - yi) - dy * (next_x - xi)).to(tl.float32)
        side_i = ((next_x - x) * (yi - y) - (next_y - y) * (xi - x)).to(tl.float32)
        side_j = ((next_x - x) * (yj - y) - (next_y - y) * (xj - x)).to(tl.float32)
        crossing |= (before * after <= 0) & (side_i * side_j < 0)
        x, y, before = next_x, next_y, after

    gap = tl.abs(i - j)
    visible = (visible & ~crossing) | (gap <= 1) | (gap == N - 1)
    length = tl.ceil(tl.sqrt((dx * dx + dy * dy).to(tl.float64) * (FINENESS * FINENESS)))
    path = tl.where(visible, length.to(tl.int32) << HOP_BITS | j, BLOCKED)
    tl.store(paths + (shape * N + i) * N + j, path, (i < N) & (j < N))


@triton.jit
def _search(paths: tl.tensor, N: tl.constexpr, B_N: tl.constexpr) -> None:
    table = paths + tl.program_id(0).to(tl.int64) * N * N
    i, j = tl.arange(0, B_N)[:, None], tl.arange(0, B_N)[None, :]
    inside = (i < N) & (j < N)
    path = tl.load(table + i * N + j, inside, BLOCKED)
    for via in range(N):
        first = tl.min(tl.where((j == via) & (i != via), path, BLOCKED), 1, keep_dims=True)
        onward = tl.min(tl.where((i == via) & (j != via), path, BLOCKED), 0, keep_dims=True)
        path = tl.minimum(path, first + (onward >> HOP_BITS << HOP_BITS))
    tl.store(table + i * N + j, path, inside)


@triton.jit
def _inward(
    xy: tl.tensor, i: tl.tensor, dx: tl.tensor, dy: tl.tensor, N: tl.constexpr
) -> tl.tensor:
    x, y = _point(xy, i, N)
    ax, ay = _point(xy, i + 1, N)
    bx, by = _point(xy, i + N - 1, N)
    ax, ay, bx, by = ax - x, ay - y, bx - x, by - y
    left, right = ax * dy > ay * dx, dx * by > dy * bx
    return tl.where(ax * by > ay * bx, left & right, left | right)


@triton.jit
def _point(xy: tl.tensor, i: tl.tensor, N: tl.constexpr) -> tuple:
    return tl.load(xy + i % N * 2), tl.load(xy + i % N * 2 + 1)
