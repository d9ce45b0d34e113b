"""Alignment in Triton: gains from the tensor cores as bytes, then a band row in registers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.matching import alignment
from gpushape.matching.alignment import Band

FULL_GAIN = tl.constexpr(alignment.FULL_GAIN)
COST_SHIFT = tl.constexpr(alignment.COST_SHIFT)
LANES = 128  # pairs that share a query and go through a program together


def best_gains(a: Tensor, b: Tensor, candidates: Tensor, band: Band) -> Tensor:
    (count, sides, n, depth), width = a.shape, candidates.shape[1]
    a, b, candidates = a.contiguous(), b.contiguous(), candidates.contiguous()
    a_norms, b_norms = _squared_norms(a), _squared_norms(b)
    blocks, shifts = triton.cdiv(width, LANES), band.shifts(n)

    columns = min(n, 64 if count * blocks > 256 else 16)  # a small job needs more programs

    def align(tile: slice) -> Tensor:
        tasks = tile.stop - tile.start
        gains = a.new_empty(tasks, sides, n, n, LANES, dtype=torch.uint8)
        best = a.new_zeros(tasks, LANES, dtype=torch.int32)
        _gains[(tasks * sides, n // columns)](
            a, b, a_norms, b_norms, candidates, gains, tile.start, blocks, width,
            SIDES=sides, N=n, D=depth, B_D=min(depth & -depth, 128), B_J=columns,
            LANES=LANES, num_stages=3,
        )  # fmt: skip
        _recur[(tasks * sides * len(shifts),)](
            gains, best, SIDES=sides, N=n, STARTS=len(shifts), STRIDE=shifts.step,
            WIDTH=band.width, LANES=LANES,
        )  # fmt: skip
        return best

    best = map_tiles(align, count * blocks, 2 * sides * n * n * LANES, a.device)
    return best.view(count, blocks * LANES)[:, :width]


def _squared_norms(features: Tensor) -> Tensor:
    norms = features.new_empty(features.shape[:-1], dtype=torch.int32)
    n, depth = features.shape[-2:]
    _norms[(norms.numel() // n,)](features, norms, N=n, D=depth, B_D=triton.next_power_of_2(depth))
    return norms


@triton.jit
def _norms(
    features: tl.tensor, norms: tl.tensor, N: tl.constexpr, D: tl.constexpr, B_D: tl.constexpr
) -> None:
    row, d = tl.program_id(0).to(tl.int64) * N + tl.arange(0, N), tl.arange(0, B_D)[None, :]
    values = tl.load(features + row[:, None] * D + d, d < D, 0).to(tl.int32)
    tl.store(norms + row, tl.sum(values * values, 1))


@triton.jit(do_not_specialize=["first_task", "blocks", "width"])
def _gains(
    a: tl.tensor, b: tl.tensor, a_norms: tl.tensor, b_norms: tl.tensor, candidates: tl.tensor,
    gains: tl.tensor, first_task: tl.int64, blocks: tl.int32, width: tl.int32,
    SIDES: tl.constexpr, N: tl.constexpr, D: tl.constexpr,
    B_D: tl.constexpr, B_J: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """Write B_J columns of gains[task, side, j, i, lane]."""
    table = tl.program_id(0).to(tl.int64)
    task = first_task + table // SIDES
    query, lane, d = task // blocks, tl.arange(0, LANES), tl.arange(0, B_D)
    slot = task % blocks * LANES + lane
    b_rows = tl.load(candidates + query * width + slot, slot < width, 0) * N
    i = tl.arange(0, N)
    a_rows = (query * SIDES + table % SIDES) * N + i
    a_norm = tl.load(a_norms + a_rows)
    own = a + a_rows[:, None] * D + d[None, :]
    parts = (tl.load(own),)  # type: tuple
    for part in tl.static_range(1, D // B_D):
        parts += (tl.load(own + part * B_D),)

    for column in range(B_J):
        j = tl.program_id(1) * B_J + column
        products = tl.zeros((N, LANES), tl.int32)
        for part in tl.static_range(D // B_D):
            others = tl.load(b + (b_rows[None, :] + j) * D + part * B_D + d[:, None])
            products = tl.dot(parts[part], others, products, out_dtype=tl.int32)
        cost = (
            a_norm[:, None] + tl.load(b_norms + b_rows + j)[None, :] - 2 * products
        ) >> COST_SHIFT
        gain = tl.maximum(-cost + FULL_GAIN, 0).to(tl.uint8)
        tl.store(gains + (table * N + j) * N * LANES + i[:, None] * LANES + lane[None, :], gain)


@triton.jit
def _recur(
    gains: tl.tensor, best: tl.tensor, SIDES: tl.constexpr, N: tl.constexpr,
    STARTS: tl.constexpr, STRIDE: tl.constexpr, WIDTH: tl.constexpr, LANES: tl.constexpr,
) -> None:  # fmt: skip
    """One start for LANES pairs. G is filled a column at a time, as the gains are laid out."""
    table = tl.program_id(0).to(tl.int64) // STARTS
    shift = tl.program_id(0) % STARTS * STRIDE - N // 4
    lane = tl.arange(0, LANES)
    nothing = tl.zeros((LANES,), tl.int32)
    band = (nothing,) * (2 * WIDTH + 2)
    for j in range(N):
        line = gains + (table * N + ((j + shift) & (N - 1))) * N * LANES
        filled = ()  # type: tuple
        running = nothing
        for cell in tl.static_range(2 * WIDTH + 1):
            i = j + cell - WIDTH
            gain = tl.load(line + ((i - shift) & (N - 1)) * LANES + lane).to(tl.int32)
            gain *= ((i >= 0) & (i < N)).to(tl.int32)
            running = tl.maximum(tl.maximum(band[cell] + gain, band[cell + 1]), running)
            filled += (running,)
        band = filled + (nothing,)  # noqa: RUF005 (Triton cannot unpack)
    tl.atomic_max(best + table // SIDES * LANES + lane, band[WIDTH], sem="relaxed")
