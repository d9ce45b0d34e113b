"""Angular Patterns (AP) and Binary Angular Patterns (BAP), as histograms of counts."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_rows
from gpushape.errors import InputError
from gpushape.geometry import POINTS, Shapes
from gpushape.geometry.angles import TOLERANCE, TURN, cross, direction, dot
from gpushape.io.memory import AnyShapes, contours_of

ANGLE_BINS = 24
PATTERNS = {"AP": 0, "BAP2": 2, "BAP4": 4, "BAP6": 6, "BAP8": 8, "BAP10": 10, "BAP12": 12}


class Scale(NamedTuple):
    """One histogram: a pattern, and the number of points between an angle's corner and its ends."""

    bits: int  # of a BAP code; 0 for AP
    step: int

    @property
    def bins(self) -> int:
        return 1 << self.bits if self.bits else ANGLE_BINS

    def __str__(self) -> str:
        return f"{f'BAP{self.bits}' if self.bits else 'AP'}@{self.step}"

    @classmethod
    def parse(cls, name: str) -> Self:
        """`AP@10` or `BAP6@3`."""
        pattern, _, step = name.partition("@")
        if (
            pattern in PATTERNS
            and step.isdecimal()
            and 0 < int(step) <= _longest(PATTERNS[pattern])
        ):
            return cls(PATTERNS[pattern], int(step))
        raise InputError(f"{name!r} is not one of the 339 scales, such as AP@10 or BAP6@3")


def all_scales(patterns: Iterable[str] = PATTERNS) -> tuple[Scale, ...]:
    """Every scale of the named patterns: 339 in all."""
    widths = [PATTERNS[pattern] for pattern in patterns]
    return tuple(Scale(bits, step + 1) for bits in widths for step in range(_longest(bits)))


def _longest(bits: int) -> int:
    """The largest step at which a pattern reaches less than half way round."""
    return (POINTS - 1) // 2 // max(bits // 2, 1)


# A spread of scales that was chosen without labels.
GRID = (
    *(Scale(0, step) for step in (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 33, 42, 52, 64, 80, 95)),
    *(Scale(6, step) for step in (2, 3, 5, 7, 10, 14, 19, 25, 31)),
    *(Scale(4, step) for step in (1, 3, 6, 12, 22, 35, 48)),
)


@cpu_for_mps
def angular_patterns(shapes: AnyShapes, scales: Iterable[str | Scale] = GRID) -> Tensor:
    """Describes shapes by histograms of their angles, at scales such as `AP@10`, side by side.

    Each histogram counts 200 points, as uint8. An empty mask gives zeros.

    >>> angular_patterns(masks, ["AP@10", "BAP4@3"]).shape
    torch.Size([8, 40])
    """
    chosen = tuple(Scale.parse(str(scale)) for scale in scales)
    if not chosen:
        raise InputError("name at least one scale")
    packed = Shapes.of(contours_of(shapes, margin=False))
    return histograms(packed.lattice(), chosen) * packed.valid[:, None]


def angles(points: Tensor, steps: Sequence[int]) -> Tensor:
    """Lattice points [B,n,2] -> [B,S,n]: at each, the angle from a step back to a step ahead."""
    index = torch.arange(points.shape[1], device=points.device)
    reach = torch.tensor(steps, device=points.device)[:, None]
    back, ahead = (points[:, (index + r) % len(index)] - points[:, None] for r in (-reach, reach))
    return direction(dot(back, ahead), cross(back, ahead)) % TURN


def neighbours(bits: int) -> list[int]:
    """For each bit of a BAP code, how many steps away its point lies."""
    return [*range(-bits // 2, 0), *range(1, bits // 2 + 1)]


def codes(points: Tensor, bits: int, steps: Sequence[int]) -> Tensor:
    """int32 [B,S,n]: each point's bin, for one pattern at several steps."""
    angle = angles(points, steps)
    if not bits:
        return (angle - TOLERANCE - 1).clamp_(min=0) // (TURN // ANGLE_BINS)
    index = torch.arange(points.shape[1], device=points.device)
    reach = torch.tensor(steps, device=points.device)[:, None]
    code, bar = torch.zeros_like(angle), angle + TOLERANCE
    for bit, offset in enumerate(neighbours(bits)):
        neighbour = ((index + offset * reach) % len(index)).expand_as(angle)
        code.add_(angle.gather(2, neighbour) > bar, alpha=1 << bit)
    return code


@accelerated("angular", lambda points, scales: 3e-6 * len(points) * len(scales))
def histograms(points: Tensor, scales: tuple[Scale, ...]) -> Tensor:
    """Lattice points int32 [B,200,2] -> uint8 [B,K]: the scales' histograms, side by side."""
    total = first_bins(scales)[-1]

    def count(tile: Tensor) -> Tensor:
        counts = tile.new_zeros(len(tile), total)
        for bits, places in by_pattern(scales).items():
            steps, firsts = zip(*places, strict=True)
            bins = codes(tile, bits, steps) + torch.tensor(firsts, device=tile.device)[:, None]
            counts.scatter_add_(1, bins.flatten(1), counts.new_ones(1).expand_as(bins.flatten(1)))
        return counts.byte()

    return map_rows(count, points, 48 * POINTS * len(scales) + 5 * total)


def by_pattern(scales: Sequence[Scale]) -> dict[int, list[tuple[int, int]]]:
    """For each number of bits, the step and first bin of each scale."""
    places: dict[int, list[tuple[int, int]]] = {}
    for scale, first in zip(scales, first_bins(scales), strict=False):
        places.setdefault(scale.bits, []).append((scale.step, first))
    return places


def first_bins(scales: Sequence[Scale]) -> list[int]:
    """Where each scale's histogram begins, and lastly the total."""
    return list(accumulate((scale.bins for scale in scales), initial=0))


@lru_cache(maxsize=1024)
def mirror_bins(scales: tuple[Scale, ...]) -> tuple[int, ...]:
    """The order of bins that gives a mirror image's histograms: BAP codes read backwards."""
    return tuple(
        first + (int(f"{code:0{scale.bits}b}"[::-1], 2) if scale.bits else code)
        for scale, first in zip(scales, first_bins(scales), strict=False)
        for code in range(scale.bins)
    )
