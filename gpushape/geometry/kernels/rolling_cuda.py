"""The rolling disk in Triton: a program for each shape, and a thread for each touched point."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.geometry import rolling
from gpushape.geometry.kernels.angles_cuda import direction

ARC_STEPS = tl.constexpr(rolling.ARC_STEPS)
FEWEST = tl.constexpr(rolling.FEWEST)
FREE = tl.constexpr(rolling.FREE)
GAP_BITS = tl.constexpr(rolling.GAP_BITS)
GAP_MASK = tl.constexpr(rolling.GAP_MASK)
SLACK = tl.constexpr(rolling.SLACK)


def roll_disk(points: Tensor, radius: Tensor) -> Tensor:
    count, n, _ = points.shape
    rolled = points.new_empty(count, n, 2, dtype=torch.float64)
    _roll[(count,)](
        points.contiguous(), radius.contiguous(), rolling.table_scale(radius),
        rolling.half_arcs(points.device), rolled, rolling.TIGHTEST,
        N=n, B_N=triton.next_power_of_2(n),
    )  # fmt: skip
    return rolled


@triton.jit
def _roll(
    points: tl.tensor, radii: tl.tensor, scales: tl.tensor, arcs: tl.tensor, rolled: tl.tensor,
    tightest: tl.float64, N: tl.constexpr, B_N: tl.constexpr,
) -> None:  # fmt: skip
    shape = tl.program_id(0).to(tl.int64)
    xy, radius, lane = points + shape * N * 2, tl.load(radii + shape), tl.arange(0, B_N)
    side, i = tl.where(radius > 0, 1, -1), lane % N
    ahead, back = _pivots(xy, i, side, tl.load(scales + shape), arcs, N)

    fits = (ahead >> GAP_BITS) + (back >> GAP_BITS) >= -SLACK
    onward, backward = ahead & GAP_MASK, back & GAP_MASK
    first = (i + N - backward) % N
    covered = _covered(xy, lane, i, tl.where(fits, onward, 0), N)
    covered |= _covered(xy, lane, first, tl.where(fits, backward, 0), N)
    kept = (lane < N) & (covered == 0)
    kept |= (lane < N) & (tl.sum(kept.to(tl.int32)) < tl.where(side > 0, 3, N // FEWEST))

    gap = _gap(i[:, None], i[None, :], N)  # from each point ahead to each
    before = tl.min(tl.where(kept[None, :], gap, N), 1)
    behind = tl.min(tl.where(kept[None, :], tl.where(gap > 0, -gap + N, 0), N), 1)
    x, y = _point(xy, (i + N - behind) % N)
    end_x, end_y = _point(xy, (i + before) % N)
    dx, dy = (end_x - x).to(tl.float64), (end_y - y).to(tl.float64)
    share = behind.to(tl.float64) / tl.maximum(behind + before, 1).to(tl.float64)
    reach = tl.maximum(radius * radius / tl.maximum(dx * dx + dy * dy, 1), tightest)
    sag = (tl.sqrt(reach - (share - 0.5) * (share - 0.5)) - tl.sqrt(reach - 0.25)) * side
    target = rolled + (shape * N + lane) * 2
    tl.store(target, (dx * share - dy * sag) + x, lane < N)
    tl.store(target + 1, (dx * sag + dy * share) + y, lane < N)


@triton.jit
def _pivots(
    xy: tl.tensor, i: tl.tensor, side: tl.tensor, scale: tl.tensor, arcs: tl.tensor, N: tl.constexpr
) -> tuple:
    x, y = _point(xy, i)
    next_x, next_y = _point(xy, (i + 1) % N)
    last_x, last_y = _point(xy, (i + N - 1) % N)
    tx, ty = next_x - last_x, next_y - last_y
    ahead, back = tl.full(i.shape, FREE, tl.int32), tl.full(i.shape, FREE, tl.int32)
    for j in range(N):
        dx, dy = tl.load(xy + 2 * j) - x, tl.load(xy + 2 * j + 1) - y
        along, squared = tx * dx + ty * dy, dx * dx + dy * dy
        bearing = direction((dx * ty - dy * tx) * side, tl.abs(along))
        place = tl.minimum(squared.to(tl.float32) * scale, ARC_STEPS).to(tl.int32)
        angle = (bearing - tl.load(arcs + place)) << GAP_BITS
        near, gap = (squared > 0) & (place < ARC_STEPS), _gap(i, j, N)
        leads, trails = (along >= 0) | (gap == 1), (along <= 0) | (gap == N - 1)
        ahead = tl.minimum(ahead, tl.where(near & leads, angle + gap, FREE))
        back = tl.minimum(back, tl.where(near & trails, angle - gap + N, FREE))
    return ahead, back


@triton.jit
def _covered(
    xy: tl.tensor, lane: tl.tensor, first: tl.tensor, span: tl.tensor, N: tl.constexpr
) -> tl.tensor:
    """Whether each point lies under one of the bridges that cut off the smaller part."""
    edge = tl.where(lane < N, _cross(xy, lane % N, (lane + 1) % N), 0)
    swept, whole, last = tl.cumsum(edge) - edge, tl.sum(edge), (first + span) % N
    part = tl.gather(swept, last, 0) - tl.gather(swept, first, 0) + _cross(xy, last, first)
    part += tl.where(first + span >= N, whole, 0)
    span = tl.where(tl.abs(part) < tl.abs(whole - part), span, 0)
    gap = _gap(first[None, :], (lane % N)[:, None], N)
    return tl.max(((gap > 0) & (gap < span[None, :])).to(tl.int32), 1)


@triton.jit
def _cross(xy: tl.tensor, i: tl.tensor, j: tl.tensor) -> tl.tensor:
    xi, yi = _point(xy, i)
    xj, yj = _point(xy, j)
    return (xi * yj - yi * xj).to(tl.int64)


@triton.jit
def _gap(start: tl.tensor, end: tl.tensor, N: tl.constexpr) -> tl.tensor:
    return tl.where(start > end, -start + end + N, -start + end)


@triton.jit
def _point(xy: tl.tensor, i: tl.tensor) -> tuple:
    return tl.load(xy + 2 * i), tl.load(xy + 2 * i + 1)
