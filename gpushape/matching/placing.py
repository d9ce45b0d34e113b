"""Lays a piece of a shape on whole shapes, and says how well it lies there.

Windows that look alike propose poses. Least squares refines them, heeding only the points that
lie near the whole shape's boundary, so the piece's cut need not be known. Points are complex.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import spread
from gpushape.compute.tiling import tile_results
from gpushape.descriptors.windows import PIECE_LENGTHS, ROUNDING, Windows
from gpushape.geometry import POINTS, Shapes
from gpushape.io.partial import FRAME_WIDTH
from gpushape.matching.bodies import cross, dot, to_complex
from gpushape.matching.settling import Boundaries, Probes, gaps_of, settle, slopes
from gpushape.matching.votes import nearest_window
from gpushape.options import Invariance

# Lengths are in the piece's RMS radii. The constants were tuned on cuts of MPEG-7 and Swedish Leaf.
_TOLERANCE = 0.03  # a wider gap counts for nothing
_FINEST = 1 / 15  # of the tolerance: a narrower gap counts fully
_PLAIN = 0.003  # the firmness at which a fit counts half
_TURN, _GROWTH = 0.3, 0.2  # where pose counts, a fit counts half at this angle or log of scale
_OUT = 0.0
_PIX = 1.0

_PROPOSALS, _FINALISTS = 12, 2
_ROUGH_STRIDE, _ROUGH, _FINE = 5, (2, 1.3, 0.8), (0.7, 0.4, 0.27)  # each round's reach
_HAIRLINE = 1e-4  # the area over the squared perimeter, below which a ring is an open stretch
_SMOOTHING = 5  # points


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

    def best(self, merits: Tensor, count: int) -> tuple[Self, Tensor]:
        at = merits.nan_to_num().argsort(dim=1, descending=True, stable=True)[:, :count]
        return type(self)(*(column.gather(1, at) for column in self)), at


@dataclass(frozen=True)
class Piece:
    """One query. Its points are centred, and of radius 1."""

    probes: Probes
    windows: Windows  # its own, and then those of its mirror image
    unmirrored: int  # how many windows are its own
    origin: complex  # in the source's coordinates, a point is at origin + unit * point
    unit: complex
    tolerance: float
    invariance: Invariance

    @classmethod
    def of(cls, shape: Shapes, picture: Tensor, invariance: Invariance) -> Self:
        """`picture` [2,2] has the corners of the frame, along which the shape was cut."""
        shape = shape.outer() if invariance.outer_only else shape
        boundary = Boundaries.of(shape)
        points, edges = boundary.starts[0], boundary.edges[0]
        lengths = edges.abs()
        centre = (lengths * points).sum() / lengths.sum()
        radius = ((lengths * (points - centre).abs().square()).sum() / lengths.sum()).sqrt()
        origin, unit = to_complex(shape.frame.view(2, 2))

        weights = lengths * _within(picture, origin + unit * points.to(unit.dtype), unit)
        weights = weights / weights.sum().clamp(min=1)
        if cross(points, edges).sum().abs() < 2 * _HAIRLINE * lengths.sum().square():
            weights = 2 * weights  # of its two sides, one faces the right way
        tangents = edges + torch.cat([edges[:POINTS].roll(1), edges[POINTS:]])
        probes = Probes((points - centre) / radius, tangents.sgn(), weights)

        own = Windows.of(shape, PIECE_LENGTHS)
        own = Windows(own.codes, (own.centres - centre) / radius, own.axes / radius, own.owners)
        origin, unit = origin + unit * centre, unit * radius
        sides = [own.cued(unit[None], invariance)]
        sides += [own.mirrored().cued(unit[None].conj(), invariance)] * invariance.mirror
        tolerance = math.hypot(_TOLERANCE, _PIX * bool(shape.pixelated) / abs(complex(unit)))
        placing = complex(origin), complex(unit), tolerance
        return cls(probes, Windows.cat(sides), len(own), *placing, invariance)

    def place(self, wholes: Shapes) -> Placings:
        """The piece's best pose on each shape, which does not depend on the other shapes."""
        wholes = wholes.outer() if self.invariance.outer_only else wholes
        each = 512 * _PROPOSALS * len(self.probes) // _ROUGH_STRIDE
        with torch.autocast(wholes.device.type, enabled=False):
            tiles = tile_results(lambda t: self._place(wholes[t]), len(wholes), each, wholes.device)
        return Placings.cat(tiles)

    def _place(self, wholes: Shapes) -> Placings:
        boundaries, (origins, units) = (
            Boundaries.of(wholes),
            to_complex(wholes.frame.view(-1, 2, 2)).T,
        )

        def settled(
            poses: _Poses, probes: Probes, rounds: tuple[float, ...]
        ) -> tuple[_Poses, Tensor]:
            reaches = probes.weights.new_tensor(rounds) * self.tolerance
            factors, shifts, support = settle(*poses, probes, boundaries, reaches)
            return _Poses(poses.mirrored, factors, shifts), support

        poses, support = settled(self._proposals(wholes), self.probes[::_ROUGH_STRIDE], _ROUGH)
        poses, _ = poses.best(support * self._allowance(poses, units), _FINALISTS)
        poses, _ = settled(poses, self.probes, _FINE)
        fits, shares = self._judged(poses, boundaries, wholes.pixelated / units.abs().float())
        fits = (fits * self._allowance(poses, units)).nan_to_num()
        poses, at = poses.best(fits, 1)

        mirrored, factors = poses.mirrored[:, 0], self._factors(poses, units)[:, 0]
        anchors = origins + units * poses.shifts[:, 0]  # where the piece's centre lies
        shifts = self.origin - factors * anchors.conj().where(mirrored, anchors)
        return Placings(
            1 - fits.gather(1, at)[:, 0], shares.gather(1, at)[:, 0], mirrored, factors, shifts
        )

    def _proposals(self, wholes: Shapes) -> _Poses:
        """From each shape's windows that are most like one of the piece's, for their detail."""
        ours, theirs = self.windows, Windows.of_wholes(wholes, self.invariance)
        factors = self.probes.points.new_full((len(wholes), _PROPOSALS), 1000)
        poses = _Poses(
            torch.zeros_like(factors, dtype=torch.bool), factors, torch.zeros_like(factors)
        )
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

    def _judged(
        self, poses: _Poses, boundaries: Boundaries, pixels: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each [N,H]: the fit, from 0 to 1, and the share of the piece that it explains."""
        probes, tolerance = self.probes, self.tolerance
        gaps = gaps_of(*poses, probes, boundaries)  # [N,H,P]
        squares = (gaps.across.square() + gaps.beyond.square()) / tolerance**2
        squares = squares.where(dot(gaps.tangents, probes.tangents) > 0, torch.inf)
        blur = 1 + (pixels[:, None] / (poses.factors.abs() * tolerance)).square()[..., None]
        # Averaging along the outline gives no credit where the two merely cross.
        shares = (_smoothed((squares / blur).clamp(max=4)) < 1).float() @ probes.weights
        closeness = (_smoothed(squares.clamp(max=4)) + _FINEST**2) / (1 + _FINEST**2)
        credit = (closeness.log() / math.log(_FINEST**2 / (1 + _FINEST**2))).clamp(min=0)
        credit = credit * probes.weights
        firmness = _firmness(probes, gaps.tangents, credit)
        out = _OUT * ((-gaps.across / tolerance - 0.5).clamp(0, 1) @ probes.weights)
        fits = (
            (credit.sum(2) - out).clamp(0, 1)
            * firmness
            / firmness.hypot(firmness.new_tensor(_PLAIN))
        )
        return fits, shares.clamp(max=1)

    def _factors(self, poses: _Poses, units: Tensor) -> Tensor:
        """[N,H]: from each shape's source coordinates to the piece's."""
        onto = poses.factors * units[:, None]
        return self.unit / onto.conj().where(poses.mirrored, onto)

    def _allowance(self, poses: _Poses, units: Tensor) -> Tensor:
        """[N,H]: how much of a fit is left, where turning or scaling counts as a difference."""
        change = self._factors(poses, units).log()
        turn = change.imag / _TURN * self.invariance.upright
        growth = change.real / _GROWTH * self.invariance.same_size
        return (1 + turn.square() + growth.square()).reciprocal().float()


def _within(picture: Tensor, points: Tensor, lattice_unit: Tensor) -> Tensor:
    """bool [P]: whether each point is clear of the picture's frame."""
    xy, width = torch.view_as_real(points), lattice_unit.abs().clamp(min=FRAME_WIDTH)
    return ((xy > picture[0] + width) & (xy < picture[1] - width)).all(1)


def _smoothed(values: Tensor) -> Tensor:
    rows = values.flatten(0, 1)[:, None]
    means = F.avg_pool1d(rows, _SMOOTHING, 1, _SMOOTHING // 2, count_include_pad=False)
    return means.view_as(values)


def _firmness(probes: Probes, tangents: Tensor, credit: Tensor) -> Tensor:
    """[N,H]: how far the points that fit must leave the outline, for any small change of pose.

    A line, an arc or a lone corner can slide or grow in place, so its fit is no evidence. The two
    outlines' directions are multiplied, so that the roughness of one does not pass for detail.
    """
    weights = credit / credit.sum(2, keepdim=True).clamp(min=1e-9)
    points = probes.points - (weights * probes.points).sum(2, keepdim=True)
    points = points * (weights * dot(points, points)).sum(2, keepdim=True).clamp(min=1e-9).rsqrt()
    system = (slopes(points, tangents) * weights[..., None]).mT @ slopes(
        points, probes.tangents.expand_as(points)
    )
    return torch.linalg.eigvalsh((system + system.mT).nan_to_num() / 2)[..., 0].clamp(min=0)
