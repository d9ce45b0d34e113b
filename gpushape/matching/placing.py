"""Lays a piece of a shape on whole shapes.

Windows that look alike propose poses. Least squares refines them, heeding only the points that
lie near the whole shape's boundary, so the piece's cut need not be known. Points are complex.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import spread
from gpushape.compute.tiling import tile_results
from gpushape.descriptors.windows import PIECE_LENGTHS, ROUNDING, STRETCH_LENGTHS, Windows
from gpushape.geometry import POINTS, Shapes
from gpushape.geometry.lattice import STEP
from gpushape.io.partial import FRAME_WIDTH, Cuts
from gpushape.matching.agreement import TOLERANCE, fits_of, shares_of
from gpushape.matching.bodies import dot, to_complex
from gpushape.matching.settling import Boundaries, Probes, gaps_of, settle
from gpushape.matching.votes import nearest_window
from gpushape.options import Invariance

_PROPOSALS, _FINALISTS = 12, 2  # poses for each shape
_ROUGH_STRIDE = 5  # over the piece's points
_ROUGH, _FINE = (2, 1.3, 0.8), (0.7, 0.4, 0.27)  # each round's reach, in tolerances
_TURN, _GROWTH = 0.3, 0.2  # the angle, and the log of the scale, that halve a fit if they count
_ROUNDED = 1.5  # lattice units: how far rounding can part two points of one straight edge
_POINT_BYTES = 512  # for each pose


@dataclass(frozen=True)
class Placings(Columns):
    """A shape lands on the piece when mirrored (y -> -y) if need be, multiplied and shifted."""

    distances: Tensor  # float32 [N], from 0 to 1
    shares: Tensor  # float32 [N]: how much of the piece's outline then lies on the shape's
    mirrored: Tensor  # bool [N]
    factors: Tensor  # complex128 [N]
    shifts: Tensor  # complex128 [N]

    def poses(self) -> list[tuple[float, bool, float, float, float, float]]:
        """Each one's share, mirroring, rotation in degrees, scale, x and y."""
        turns, scales = self.factors.angle().rad2deg(), self.factors.abs()
        columns = self.shares, self.mirrored, turns, scales, self.shifts.real, self.shifts.imag
        return list(zip(*(column.tolist() for column in columns), strict=True))


class _Poses(NamedTuple):
    """Each [N,H]. They take the piece's points, or their mirror images, onto a shape's lattice."""

    mirrored: Tensor
    factors: Tensor
    shifts: Tensor

    def chosen(self, places: Tensor) -> Self:
        return type(self)(*(column.gather(1, places) for column in self))


@dataclass(frozen=True)
class Piece:
    """One query. The points that count are centred, and of radius 1."""

    probes: Probes
    windows: Windows  # its own, and then those of its mirror image
    unmirrored: int  # how many windows are its own
    origin: complex  # in the source's coordinates, a point is at origin + unit * point
    unit: complex
    pixel: float  # 0 for an exact outline
    invariance: Invariance

    @classmethod
    def of(cls, shape: Shapes, cuts: Cuts, invariance: Invariance) -> Self:
        shape = shape.outer() if invariance.outer_only else shape
        probes = _probes(shape, cuts)
        weights = probes.weights / probes.weights.sum().clamp(min=1)
        centre = (weights * probes.points).sum()
        points = probes.points - centre
        radius = (weights * dot(points, points)).sum().sqrt().clamp(min=STEP)
        origin, unit = to_complex(shape.frame.view(2, 2))
        origin, unit = origin + unit * centre, unit * radius

        own = Windows.of(shape, STRETCH_LENGTHS if cuts.is_open else PIECE_LENGTHS)
        own = replace(own, centres=(own.centres - centre) / radius, axes=own.axes / radius)
        sides = [own.cued(unit[None], invariance)]
        sides += [own.mirrored().cued(unit[None].conj(), invariance)] * invariance.mirror
        pixel = bool(shape.pixelated) / abs(complex(unit))
        probes = replace(probes, points=points / radius)
        placed = complex(origin), complex(unit)
        return cls(probes, Windows.cat(sides), len(own), *placed, pixel, invariance)

    @property
    def tolerance(self) -> float:
        return math.hypot(TOLERANCE, self.pixel)

    def place(self, wholes: Shapes) -> Placings:
        """The piece's best pose on each shape, which does not depend on the other shapes."""
        wholes = wholes.outer() if self.invariance.outer_only else wholes
        each = _POINT_BYTES * _FINALISTS * len(self.probes)
        with torch.autocast(wholes.device.type, enabled=False):
            tiles = tile_results(lambda t: self._place(wholes[t]), len(wholes), each, wholes.device)
        return Placings.cat(tiles)

    def _place(self, wholes: Shapes) -> Placings:
        boundaries = Boundaries.of(wholes)
        origins, units = to_complex(wholes.frame.view(-1, 2, 1, 2)).unbind(1)  # [N,1] each
        rough = self.probes[::_ROUGH_STRIDE]
        poses, support = self._settled(self._proposals(wholes), rough, boundaries, _ROUGH)
        poses = poses.chosen(_best(support * self._allowance(poses, units), _FINALISTS))
        poses, _ = self._settled(poses, self.probes, boundaries, _FINE)

        gaps = gaps_of(*poses, self.probes, boundaries)
        fits = (fits_of(self.probes, gaps, self.pixel) * self._allowance(poses, units)).nan_to_num()
        factors = self._onto_piece(poses, units)
        pixels = wholes.pixelated[:, None] * factors.abs() / abs(self.unit)
        shares = shares_of(self.probes, gaps, (pixels.square() + self.tolerance**2).sqrt().float())
        centres = origins + units * poses.shifts  # where the piece's lies on each shape
        shifts = self.origin - factors * centres.conj().where(poses.mirrored, centres)
        columns, best = (1 - fits, shares, poses.mirrored, factors, shifts), _best(fits, 1)
        return Placings(*(column.gather(1, best)[:, 0] for column in columns))

    def _proposals(self, wholes: Shapes) -> _Poses:
        """From each shape's windows that are most like one of the piece's, for their detail."""
        ours, theirs = self.windows, Windows.of_wholes(wholes, self.invariance)
        shifts = self.probes.points.new_zeros(len(wholes), _PROPOSALS)
        poses = _Poses(shifts != 0, shifts + 10 * STEP, shifts)  # any will do for want of windows
        if not len(ours) or not len(theirs):
            return poses
        squares, partners = nearest_window(theirs.codes, ours.codes)
        order = ((squares + ROUNDING) / theirs.detail()).argsort(stable=True)
        order = order[theirs.owners[order].argsort(stable=True)]
        row, rank = spread(theirs.owners.bincount(minlength=len(wholes)))
        kept = (rank < _PROPOSALS).nonzero()[:, 0]
        at, chosen, partners = (row[kept], rank[kept]), theirs[order[kept]], partners[order[kept]]
        poses.mirrored[at] = partners >= self.unmirrored
        poses.factors[at] = chosen.axes / ours.axes[partners]
        poses.shifts[at] = chosen.centres - poses.factors[at] * ours.centres[partners]
        return poses

    def _settled(
        self, poses: _Poses, probes: Probes, boundaries: Boundaries, rounds: tuple[float, ...]
    ) -> tuple[_Poses, Tensor]:
        reaches = probes.weights.new_tensor(rounds) * self.tolerance
        factors, shifts, support = settle(*poses, probes, boundaries, reaches)
        return _Poses(poses.mirrored, factors, shifts), support

    def _onto_piece(self, poses: _Poses, units: Tensor) -> Tensor:
        """[N,H]: the factors from each shape's source coordinates to the piece's."""
        onto_shape = poses.factors * units
        return self.unit / onto_shape.conj().where(poses.mirrored, onto_shape)

    def _allowance(self, poses: _Poses, units: Tensor) -> Tensor:
        """[N,H]: how much of a fit is left, where turning or scaling counts as a difference."""
        change = self._onto_piece(poses, units).log()
        turn = change.imag / _TURN * self.invariance.upright
        growth = change.real / _GROWTH * self.invariance.same_size
        return (1 + turn.square() + growth.square()).reciprocal().float()


def _probes(shape: Shapes, cuts: Cuts) -> Probes:
    """On the shape's lattice. Each weighs its share of the outline that is no known cut."""
    boundary = Boundaries.of(shape)
    points, edges = boundary.starts[0], boundary.edges[0]
    placed = shape.placed(torch.view_as_real(points)[None])[0]
    width = (_ROUNDED * shape.frame[0, 2:].norm()).maximum(FRAME_WIDTH * shape.pixelated)
    lengths = edges.abs() * ~cuts.on_frame(placed, width)
    # Of an open stretch's two sides, only one can face the right way.
    weights = lengths * (1 + cuts.is_open) / lengths.sum().clamp(min=1)
    tangents = edges + torch.cat([edges[:POINTS].roll(1), edges[POINTS:]])
    return Probes(points, tangents.sgn(), weights)


def _best(merits: Tensor, count: int) -> Tensor:
    return merits.nan_to_num().argsort(dim=1, descending=True, stable=True)[:, :count]
