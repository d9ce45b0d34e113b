"""Reach: where the outline has got to, some way ahead of each point and some way back.

Each offset is measured in the point's own frame and divided by the arc length walked, so it holds
an Angular Pattern's angle together with the lengths of its two arms. With a third of a shape
context's numbers, it aligns outlines better.
"""

from functools import lru_cache

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_tiles
from gpushape.geometry.lattice import STEP

FADE = 1e-3  # a chord too short to have a direction, at the tip of a needle, fades out


@accelerated(
    "reach", lambda points, count, spans, _: 6e-9 * len(points) * count * len(spans), ("cpu",)
)
def reach(points: Tensor, count: int, spans: tuple[int, ...], gain: Tensor) -> Tensor:
    """Lattice points [B,n,2] -> int8 [B,count,4·S] at `count` places along each outline.

    `spans` count half the distance between places. Places lie half of it off the start, so that
    `mirrored` gives a mirror image's features. `gain` [B] is the value of a straight walk.
    """
    smoothing, ends, weights = plan(points.shape[1], count, spans, points.device)

    def describe(tile: slice) -> Tensor:
        x, y = (
            points[tile].permute(2, 0, 1).double().contiguous() @ smoothing
        ).unbind()  # [B,2·count]
        z = torch.complex(x, y)
        tangent = z[:, 0::2].roll(-1, 1) - z[:, 0::2]
        length = (tangent.real.square() + tangent.imag.square() + FADE).sqrt()
        frame = tangent.conj() * (gain[tile, None] / length)
        offsets = z.gather(1, ends.expand(len(z), -1)).unflatten(1, (count, 2 * len(spans)))
        local = torch.view_as_real(offsets.sub_(z[:, 1::2, None]).mul_(frame[..., None]))
        return local.flatten(2).mul_(weights).round_().clamp_(-127, 127).to(torch.int8)

    return map_tiles(describe, len(points), 128 * count * len(spans), points.device)


def mirrored(features: Tensor) -> Tensor:
    """[...,count,F]: the places reverse, ahead and back swap, and the tangent turns round."""
    pairs = features.unflatten(-1, (-1, 2, 2)).flip(-4, -2)
    pairs[..., 0].neg_()
    return pairs.flatten(-3)


@lru_cache
def plan(
    n: int, count: int, spans: tuple[int, ...], device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """The map [n,2·count] to smoothed points, the point that each offset ends at, its weight."""
    half = n / (2 * count)
    place = torch.arange(2 * count, dtype=torch.float64) * half
    gap = (torch.arange(n)[:, None] - place + n / 2) % n - n / 2
    smoothing = (1.25 - gap.abs()).clamp(min=0)
    signed = torch.tensor([sign * span for span in spans for sign in (1, -1)])
    ends = (torch.arange(1, 2 * count, 2)[:, None] + signed) % (2 * count)
    weights = (signed.abs().double() * half).reciprocal().repeat_interleave(2)
    smoothing = smoothing / smoothing.sum(0) / STEP
    return smoothing.to(device), ends.flatten().to(device), weights.to(device)
