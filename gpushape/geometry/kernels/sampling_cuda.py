"""Resampling in Triton: a program for each ring, which it reads three times from the cache."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpushape.geometry.sampling import LEAN, PROBE, TIE

# Passed as arguments, since Triton would round constants to single precision.
_SETTINGS = (1 - TIE, PROBE, LEAN, 1 - 1e-10)


def sample_rings(vertices: Tensor, bounds: Tensor, points: int) -> tuple[Tensor, Tensor, Tensor]:
    rings = len(bounds) - 1
    samples = vertices.new_zeros(rings, points, 2, dtype=torch.float64)
    area, perimeter = samples.new_zeros(2, rings)
    reached = samples.new_empty(len(vertices))
    _sample[(rings,)](
        vertices.contiguous(), bounds, reached, samples, area, perimeter, points, *_SETTINGS,
        BLOCK=128, num_warps=1,
    )  # fmt: skip
    return samples, area, perimeter


@triton.jit(do_not_specialize=["points"])
def _sample(
    vertices: tl.tensor, bounds: tl.tensor, reached: tl.tensor, samples: tl.tensor,
    areas: tl.tensor, perimeters: tl.tensor, points: tl.int32, tied: tl.float64, probe: tl.float64,
    lean: tl.float64, margin: tl.float64, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    ring = tl.program_id(0).to(tl.int64)
    first = tl.load(bounds + ring)
    size = (tl.load(bounds + ring + 1) - first).to(tl.int32)
    if size == 0:
        return
    xy, reached, lane = vertices + 2 * first, reached + first, tl.arange(0, BLOCK)

    zero = tl.zeros((BLOCK,), tl.float64)
    swept, moment_x, moment_y, perimeter = zero, zero, zero, tl.sum(zero)
    for block in range(0, size, BLOCK):
        x0, y0 = _vertex(xy, block + lane, size)
        x1, y1 = _vertex(xy, block + lane + 1, size)
        length = tl.sqrt((x1 - x0) * (x1 - x0) + (y1 - y0) * (y1 - y0))
        tl.store(
            reached + block + lane, perimeter + tl.cumsum(length) - length, block + lane < size
        )
        perimeter += tl.sum(length)
        swept += x0 * (y1 - y0) - y0 * (x1 - x0)
        moment_x += (x0 + x1) * length
        moment_y += (y0 + y1) * length
    area, divisor = tl.sum(swept) / 2, tl.where(perimeter > 0, 2 * perimeter, 1)
    cx, cy = tl.sum(moment_x) / divisor, tl.sum(moment_y) / divisor
    heading = tl.where(area < 0, -perimeter, perimeter)
    tl.store(areas + ring, tl.abs(area))
    tl.store(perimeters + ring, perimeter)
    tl.debug_barrier()  # the lanes now read each other's arc lengths

    radii = zero
    for block in range(0, size, BLOCK):
        x, y = _vertex(xy, block + lane, size)
        radii = tl.maximum(radii, (x - cx) * (x - cx) + (y - cy) * (y - cy))
    bar, best, start = tl.max(radii) * tied, tl.sum(zero) - 1, tl.sum(zero)
    for block in range(0, size, BLOCK):
        x, y = _vertex(xy, block + lane, size)
        far = ((x - cx) * (x - cx) + (y - cy) * (y - cy) >= bar) & (block + lane < size)
        if tl.max(far.to(tl.int32)):
            arc = tl.load(reached + block + lane, far, 0)
            ax, ay = _walk(xy, reached, size, perimeter, arc + heading * probe)
            bx, by = _walk(xy, reached, size, perimeter, arc - heading * probe)
            merit = ((ax - cx) * (ax - cx) + (ay - cy) * (ay - cy)) * lean
            merit = tl.where(far, merit + (bx - cx) * (bx - cx) + (by - cy) * (by - cy), -1)
            good = tl.max(merit) * margin
            if good > best:
                best, start = tl.max(merit), tl.min(tl.where(merit >= good, arc, perimeter))

    for block in range(0, points, BLOCK):
        sample = block + lane
        x, y = _walk(xy, reached, size, perimeter, start + heading / points * sample)
        target = samples + 2 * (ring * points + sample)
        tl.store(target, x + tl.load(xy), sample < points)
        tl.store(target + 1, y + tl.load(xy + 1), sample < points)


@triton.jit
def _vertex(xy: tl.tensor, i: tl.tensor, size: tl.tensor) -> tuple:
    """Relative to the first vertex, which also stands in for all those past the last."""
    at = xy + 2 * tl.where(i < size, i, 0)
    return tl.load(at).to(tl.float64) - tl.load(xy), tl.load(at + 1).to(tl.float64) - tl.load(
        xy + 1
    )


@triton.jit
def _walk(
    xy: tl.tensor, reached: tl.tensor, size: tl.tensor, perimeter: tl.tensor, arc: tl.tensor
) -> tuple:
    arc = tl.where(arc < 0, arc + perimeter, tl.where(arc >= perimeter, arc - perimeter, arc))
    on, span = tl.zeros(arc.shape, tl.int32), size
    while span > 1:  # bisection
        half = span // 2
        on = tl.where(tl.load(reached + on + half) <= arc, on + half, on)
        span -= half
    x0, y0 = _vertex(xy, on, size)
    x1, y1 = _vertex(xy, on + 1, size)
    length = tl.sqrt((x1 - x0) * (x1 - x0) + (y1 - y0) * (y1 - y0))
    along = (arc - tl.load(reached + on)) / tl.where(length > 0, length, 1)
    return x0 + (x1 - x0) * along, y0 + (y1 - y0) * along
