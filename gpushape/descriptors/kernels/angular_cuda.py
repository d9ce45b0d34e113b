"""AP and BAP in Triton: a program for each shape, and a launch for each pattern."""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.descriptors.angular import Scale, by_pattern, first_bins
from gpushape.geometry.kernels.angles_cuda import TOLERANCE, TURN, direction


def histograms(points: Tensor, scales: tuple[Scale, ...]) -> Tensor:
    count, n, _ = points.shape
    points = points.contiguous()
    counts = points.new_empty(count, first_bins(scales)[-1], dtype=torch.uint8)
    for pattern, plan in _plans(scales, points.device):
        _count[(count,)](
            points, plan, counts, len(plan), counts.shape[1],
            N=n, BITS=pattern.bits, BINS=pattern.bins,
            B_N=triton.next_power_of_2(n), B_BINS=max(32, triton.next_power_of_2(pattern.bins)),
            num_warps=1 if pattern.bits <= 8 else 8,
        )  # fmt: skip
    return counts


@lru_cache
def _plans(scales: tuple[Scale, ...], device: torch.device) -> list[tuple[Scale, Tensor]]:
    """For each pattern, rows of (step, first bin)."""
    return [
        (Scale(bits, 1), torch.tensor(places, dtype=torch.int32, device=device))
        for bits, places in by_pattern(scales).items()
    ]


@triton.jit(do_not_specialize=["scales", "width"])
def _count(
    points: tl.tensor, plan: tl.tensor, counts: tl.tensor, scales: tl.int32, width: tl.int32,
    N: tl.constexpr, BITS: tl.constexpr, BINS: tl.constexpr,
    B_N: tl.constexpr, B_BINS: tl.constexpr,
) -> None:  # fmt: skip
    shape = tl.program_id(0).to(tl.int64)
    xy = (points + shape * N * 2).to(tl.pointer_type(tl.int64))
    lane, bins = tl.arange(0, B_N), tl.arange(0, B_BINS)
    i = _wrapped(lane, N)
    x, y = _point(xy, i)
    for row in range(scales):
        step, first = tl.load(plan + 2 * row), tl.load(plan + 2 * row + 1)
        ax, ay = _point(xy, _wrapped(i + N - step, N))
        bx, by = _point(xy, _wrapped(i + step, N))
        ax, ay, bx, by = ax - x, ay - y, bx - x, by - y
        angle = direction(ax * bx + ay * by, ax * by - ay * bx)
        angle = tl.where(angle < 0, angle + TURN, angle)
        if BITS == 0:
            code = tl.maximum(angle - TOLERANCE - 1, 0) // (TURN // BINS)
        else:
            code = tl.zeros_like(angle)
            for far in tl.static_range(1, BITS // 2 + 1):
                back = tl.gather(angle, _wrapped(i + N - far * step, N), 0)
                ahead = tl.gather(angle, _wrapped(i + far * step, N), 0)
                code += (back > angle + TOLERANCE).to(tl.int32) << (BITS // 2 - far)
                code += (ahead > angle + TOLERANCE).to(tl.int32) << (BITS // 2 + far - 1)
        histogram = tl.histogram(code, B_BINS, mask=lane < N)
        tl.store(counts + shape * width + first + bins, histogram.to(tl.uint8), bins < BINS)


@triton.jit
def _point(xy: tl.tensor, i: tl.tensor) -> tuple:
    both = tl.load(xy + i)
    return both.to(tl.int32), (both >> 32).to(tl.int32)


@triton.jit
def _wrapped(i: tl.tensor, N: tl.constexpr) -> tl.tensor:
    return tl.where(i >= N, i - N, i)
