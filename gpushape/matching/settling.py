"""Moves points onto the nearest edges of a boundary, by robust least squares.

A pose mirrors the points (y -> -y) if need be, multiplies them and shifts them. Each of N shapes
has H poses. Gaps and directions are measured where the points were given, so poses compare.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.dispatch import accelerated
from gpushape.compute.ragged import spread
from gpushape.compute.tiling import map_tiles
from gpushape.geometry import POINTS, Shapes
from gpushape.geometry.lattice import STEP
from gpushape.matching.bodies import dot, to_complex

FAR = 1e9  # where padding lies
DAMPING = 1e-4  # a plain stretch does not fix every part of a pose
FACING = 0.3, 0.8  # the cosines between directions at which a point starts to count, and does fully


@dataclass(frozen=True)
class Probes(Columns):
    points: Tensor  # complex [P]
    tangents: Tensor  # complex [P], of length 1
    weights: Tensor  # [P]


@dataclass(frozen=True)
class Boundaries(Columns):
    """The edges of all of each shape's rings, on its lattice."""

    starts: Tensor  # complex [N,E]
    edges: Tensor  # complex [N,E]; 0 for padding

    @classmethod
    def of(cls, shapes: Shapes) -> Self:
        edges = to_complex(shapes.steps.float())
        starts = edges.cumsum(1) - edges
        if len(shapes.others.values):
            start, end, bounds = shapes.edges()
            row, place = spread(bounds.diff())
            starts, edges = (F.pad(x, (0, int(bounds.diff().max()))) for x in (starts, edges))
            starts[row, POINTS + place] = to_complex(start.float())
            edges[row, POINTS + place] = to_complex((end - start).float())
        return cls(starts, edges)

    def marks(self) -> Tensor:
        """[N,4,E]. Direction counts, so that one side of a stroke is not laid on the other."""
        middles = (self.starts + self.edges / 2).where(self.edges != 0, FAR)
        headings = STEP * self.edges.sgn()
        return torch.stack([middles.real, middles.imag, headings.real, headings.imag], 1)


class Gaps(NamedTuple):
    """Each [N,H,P]: from a point to its nearest edge."""

    across: Tensor  # positive inside the shape
    beyond: Tensor  # past the edge's ends
    tangents: Tensor  # complex: the edge's direction


def _seconds(mirrored: Tensor, _: Tensor, __: Tensor, probes: Probes, *rest: Any) -> float:
    return 3e-7 * mirrored.numel() * len(probes) * len(rest[-1])


@accelerated("settling", _seconds, ("cpu",))
def settle(
    mirrored: Tensor,
    factors: Tensor,
    shifts: Tensor,
    probes: Probes,
    boundaries: Boundaries,
    reaches: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each [N,H]: the factors and shifts after a round for each reach, and the weight in reach."""
    for reach in reaches:
        gaps = gaps_of(mirrored, factors, shifts, probes, boundaries)
        facing = (dot(gaps.tangents, probes.tangents) - FACING[0]) / (FACING[1] - FACING[0])
        squares = (gaps.across.square() + gaps.beyond.square()) / reach.square()
        weights = probes.weights * facing.clamp(0, 1) / (1 + squares).square()
        moves = slopes(probes.points, gaps.tangents)
        weighted = (moves * weights[..., None]).mT
        damping = DAMPING * probes.weights.sum() * torch.eye(4, device=weights.device)
        step = torch.linalg.solve_ex(weighted @ moves + damping, weighted @ -gaps.across[..., None])
        step = to_complex(step.result.view(*factors.shape, 2, 2).nan_to_num().clamp(-1, 1))
        shift, growth = step.conj().where(mirrored[..., None], step).unbind(2)
        factors, shifts = factors * growth.exp(), shifts + factors * shift
    return factors, shifts, weights.sum(2)


def gaps_of(
    mirrored: Tensor, factors: Tensor, shifts: Tensor, probes: Probes, boundaries: Boundaries
) -> Gaps:
    flip, factors = mirrored[..., None], factors[..., None]
    points = probes.points.conj().where(flip, probes.points) * factors + shifts[..., None]
    headings = (-probes.tangents.conj()).where(flip, probes.tangents) * (STEP * factors.sgn())
    marks = torch.view_as_real(torch.stack([points, headings], 3)).flatten(3).flatten(1, 2)
    nearest = nearest_marks(marks, boundaries.marks())
    starts, edges = (x.gather(1, nearest).view_as(points) for x in vars(boundaries).values())
    offsets, scale = (points - starts) * edges.sgn().conj(), factors.abs()
    beyond = offsets.real - offsets.real.clamp(min=0).minimum(edges.abs())
    tangents = (edges / factors).sgn()
    return Gaps(offsets.imag / scale, beyond / scale, (-tangents.conj()).where(flip, tangents))


def slopes(points: Tensor, tangents: Tensor) -> Tensor:
    """[...,4]: how fast points cross lines with these directions, as they move, grow and turn."""
    normals = 1j * tangents
    return torch.view_as_real(torch.stack([normals, normals * points.conj()], -1)).flatten(-2)


@accelerated("settling", lambda marks, among: 5e-10 * marks.numel() * among.shape[2], ("cpu",))
def nearest_marks(marks: Tensor, among: Tensor) -> Tensor:
    """For [N,P,4], the nearest among [N,4,E]: int64 [N,P]."""

    def choose(tile: slice) -> Tensor:
        ours, theirs = marks[tile].double(), among[tile].double()  # TF32 would be too coarse
        return theirs.square().sum(1, keepdim=True).baddbmm(ours, theirs, alpha=-2).min(2).indices

    return map_tiles(choose, len(marks), 16 * marks.shape[1] * among.shape[2], marks.device)
