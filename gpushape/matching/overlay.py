"""How closely two whole shapes can be laid on each other by moving, turning, scaling and mirroring.

The search methods forgive bends and stretches, so they put a close relative as near as a redrawn
copy. The gap of a rigid overlay tells the two apart. Moments propose the poses, so no ring has to
be paired with another, and least squares refines those that leave any hope.

A grid pose keeps the size and turns by whole quarters, as flipping a picture does. Others are free.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import map_tiles, tile_results
from gpushape.geometry import POINTS, Shapes
from gpushape.matching.bodies import Bodies, bodies_of, dot, measures, moments, to_complex, total
from gpushape.options import Invariance

# A gap is a share of a yardstick. These multiples set its length: see `_yardsticks`.
_FREE_THICKNESSES, _GRID_THICKNESSES = 2, 3
_PIXELS, _BENDS, _DETAILS, _SPECK_PIXELS = 20, 15, 20, 3
_ROUNDING = 0.6  # lattice units: a smaller gap is 0

_HARMONICS, _TURNS, _GRID_POSES, _FREE_POSES = 24, 360, 2, 4
_ROUNDS = (8, 1.0), (5, 0.3), (3, 0.15), (1, 0.0)  # the stride over edges; leeway for a rough fit
_SCREEN_BYTES, _FIT_BYTES = 128, 1024  # for each edge


@dataclass(frozen=True)
class Glance(Columns):
    """The few numbers by which most pairs are ruled out."""

    moments: Tensor  # [B,2,5]: their magnitudes
    thickness: Tensor  # [B]
    pixel: Tensor  # [B]
    longest_edge: Tensor  # [B]

    def is_hopeful(self, originals: "Glance", limit: float) -> Tensor:
        """[B]: a gap moves the moments by about itself times perimeter over area, at most."""
        blur = _PIXELS * self.pixel.maximum(originals.pixel) + 3 * self.longest_edge
        yardstick = (_GRID_THICKNESSES * self.thickness).clamp(max=1) + blur  # rough, and generous
        apart = (self.moments - originals.moments).norm(dim=(1, 2))
        return torch.le(apart, 2 * limit * yardstick / self.thickness + 0.002)


def glance(shapes: Shapes) -> Glance:
    def look(tile: slice) -> Glance:
        b = bodies_of(shapes[order[tile]])
        return Glance(moments(b, 4).abs(), b.thickness[:, 0], b.pixel[:, 0], b.lengths.amax(1))

    edges, order = (POINTS + _edge_counts(shapes)).sort(stable=True)
    with torch.autocast(shapes.device.type, enabled=False):
        tiles = tile_results(look, len(shapes), (_SCREEN_BYTES * edges).tolist(), shapes.device)
    return Glance.cat(tiles)[order.argsort()]


def overlay(copies: Shapes, originals: Shapes, limit: float, invariance: Invariance) -> Tensor:
    """Pair by pair, float64 [P,4]: the gap, or inf above `limit`; then the best pose allowed.

    That is 1 if the original is mirrored (y -> -y), its turn in degrees, and its scale.
    """
    mirror, upright, same_size = invariance.mirror, invariance.upright, invariance.same_size
    factor = to_complex(copies.frame[:, 2:]) / to_complex(originals.frame[:, 2:])
    equal = _are_equal(copies, originals)
    equal &= (factor.angle().abs() < 1e-6) | (not upright)
    equal &= (factor.abs().log().abs() < 1e-6) | (not same_size)
    gap, mirrored = torch.where(equal, 0.0, torch.inf).float(), torch.zeros_like(equal)

    # Pairs with about as many edges share a tile, so that little of it is padding.
    edges = POINTS + _edge_counts(copies).maximum(_edge_counts(originals))
    rows, device = (~equal).nonzero()[:, 0], equal.device
    if len(rows):
        rows = rows[glance(copies[rows]).is_hopeful(glance(originals[rows]), limit)]
    rows = rows[edges[rows].argsort(stable=True)]

    def fit(tile: slice) -> Tensor:
        a, b = bodies_of(copies[rows[tile]]), bodies_of(originals[rows[tile]])
        return _best_poses(a, b, limit, mirror, upright, same_size)

    with torch.autocast(device.type, enabled=False):
        if len(rows):
            found = map_tiles(fit, len(rows), (_FIT_BYTES * edges[rows]).tolist(), device)
            gap[rows], mirrored[rows] = found[:, 0].float(), found[:, 1].bool()
            factor[rows] = to_complex(found[:, 2:])
    return torch.stack([gap.double(), mirrored.double(), factor.angle().rad2deg(), factor.abs()], 1)


def _edge_counts(shapes: Shapes) -> Tensor:
    return shapes.others.values.steps.bounds()[shapes.others.bounds()].diff()


def _are_equal(a: Shapes, b: Shapes) -> Tensor:
    return (a.steps == b.steps).flatten(1).all(1) & (a.ring_gaps(b) <= _ROUNDING)


def _yardsticks(a: Bodies, b: Bodies) -> Tensor:
    """[P,2]: the length that a gap is a share of, in a grid pose and in a free one."""
    radius, thickness, perimeter, bend, detail = measures(a).minimum(measures(b)).T
    pixel = a.pixel.maximum(b.pixel)[:, 0]
    blur = (_PIXELS * pixel).maximum(_BENDS * bend)  # pixels and samples both misplace an outline
    grid = radius.minimum(_GRID_THICKNESSES * thickness) + blur
    free = radius.minimum(_FREE_THICKNESSES * thickness).hypot(blur)
    # Small plain blobs fit each other by chance, so they must fit far better than their pixels.
    # Chance seldom gives a grid pose as well, so there only specks are held to that.
    free = free.minimum(thickness + _DETAILS * detail - _PIXELS * pixel)
    grid = grid.minimum(perimeter - _SPECK_PIXELS * pixel)
    return torch.stack([grid, free]).maximum(thickness / 3 + 1e-6).T


def _proposals(a: Bodies, b: Bodies, mirror: bool, upright: bool) -> tuple[Tensor, ...]:
    """Each [P,H], grid poses first: how far the moments differ, the mirroring, and the turn."""
    ours, theirs = moments(a, _HARMONICS), moments(b, _HARMONICS)
    sides = torch.stack([theirs.conj(), theirs][: 1 + mirror], 1)
    fits = torch.fft.fft((ours[:, None] * sides).sum(2), _TURNS).real  # [P,S,T]: every turn at once
    misfits = (dot(ours, ours) + dot(theirs, theirs)).sum((1, 2))[:, None, None] - 2 * fits
    turns = torch.arange(_TURNS, device=fits.device)
    dips = (misfits <= misfits.roll(1, 2)) & (misfits <= misfits.roll(-1, 2))
    grid, free = (turns == 0, turns == 0) if upright else (turns % (_TURNS // 4) == 0, dips)
    tops = [
        misfits.where(allowed, torch.inf).flatten(1).topk(count, largest=False)
        for allowed, count in ((grid, _GRID_POSES), (free, _FREE_POSES))
    ]
    misfit, choice = (torch.cat(columns, 1) for columns in zip(*tops, strict=True))
    turn = (choice % _TURNS * (2j * math.pi / _TURNS)).exp()
    return misfit.clamp(min=0).sqrt(), choice >= _TURNS, turn


def _best_poses(
    a: Bodies, b: Bodies, limit: float, mirror: bool, upright: bool, same_size: bool
) -> Tensor:
    """Float64 [P,4]: the gap, whether `b` is mirrored, and the complex factor that follows."""
    misfit, mirrored, turn = _proposals(a, b, mirror, upright)  # [P,H]
    is_free = torch.arange(turn.shape[1], device=turn.device) >= _GRID_POSES
    freedom = is_free[:, None] & is_free.new_tensor([not same_size, not upright])  # [H,2]
    yardsticks, ratio = _yardsticks(a, b)[:, is_free.long()], (b.size / a.size).float()
    scale = ratio.where(~freedom[:, 0], 1)
    factor, shift = turn * scale, torch.zeros_like(turn)
    hopeful = misfit <= 2 * limit * yardsticks / a.thickness + 0.12  # a turn may be 0.5° off
    hopeful &= (scale - 1).abs() <= 3 * limit * yardsticks + 0.001
    for stride, leeway in _ROUNDS:
        at = pair, slot = hopeful.nonzero(as_tuple=True)
        moved = _posed(b[pair], mirrored[at][:, None], factor[at][:, None], shift[at][:, None])
        gap, step, growth = _refit(a[pair], moved, stride, freedom[slot])
        gap = gap.where(gap > _ROUNDING * a.lattice_unit[pair, 0], 0) / yardsticks[at]
        gaps = torch.full_like(misfit, torch.inf).index_put(at, gap.nan_to_num(torch.inf))
        if leeway:
            factor[at], shift[at] = factor[at] * growth, shift[at] * growth + step
        to_beat = gaps.amin(1, keepdim=True).clamp(max=limit)
        hopeful = gaps <= to_beat + leeway * (3 * to_beat + 0.02 / yardsticks)
    # Of poses that fit equally, take the plainest.
    best = (gaps + 1e-6 * (mirrored + factor.angle().abs() / 4)).argmin(1, keepdim=True)
    factor = factor / ratio
    columns = gaps.where(gaps <= limit, torch.inf), mirrored, factor.real, factor.imag
    return torch.cat([column.gather(1, best).double() for column in columns], 1)


def _posed(shapes: Bodies, mirrored: Tensor, factor: Tensor, shift: Tensor) -> Bodies:
    middles = shapes.middles.conj().where(mirrored, shapes.middles)
    edges = (-shapes.edges.conj()).where(mirrored, shapes.edges)  # reversed, to keep the inside
    return replace(shapes, middles=middles * factor + shift, edges=edges * factor)


def _refit(a: Bodies, b: Bodies, stride: int, freedom: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each [P]: the RMS gap, and the shift and factor of a Gauss-Newton step of `b` towards `a`."""
    (onto_a, normals_a), (onto_b, normals_b) = _offsets(b, a, stride), _offsets(a, b, stride)
    offsets, normals = torch.cat([onto_a, -onto_b], 1), torch.cat([normals_a, normals_b], 1)
    points, lengths, caps = (
        torch.cat([first[:, ::stride], second[:, ::stride]], 1)
        for first, second in ((b.middles, a.middles), (b.lengths, a.lengths), (b.caps, a.caps))
    )
    shares, squares = lengths / total(lengths), dot(offsets, offsets).minimum(caps.square())
    gap = (shares * squares).sum(1).sqrt()
    levers = torch.view_as_real(normals * points.conj()) * freedom[:, None]
    slopes = torch.cat([torch.view_as_real(normals), levers], 2)  # [P,M,4]: move, grow, turn
    weighted = (slopes * (shares * (squares < caps.square()))[..., None]).mT
    system = weighted @ slopes + 1e-5 * torch.eye(4, device=gap.device)  # a disc has no best turn
    step = torch.linalg.solve_ex(system, weighted @ dot(offsets, normals)[..., None])[0][..., 0]
    return gap, to_complex(step[:, :2]), to_complex(step[:, 2:]).exp()


def _offsets(shapes: Bodies, onto: Bodies, stride: int) -> tuple[Tensor, Tensor]:
    """From every `stride`th edge's middle to the nearest edge of `onto`, and that edge's normal."""
    # Direction counts in the choice, so that one side of a stroke is not laid on the other.
    exact = torch.float64 if onto.edges.is_cuda else torch.float32  # TF32 would be too coarse
    probes, targets = (
        torch.view_as_real(torch.stack([side.middles, side.edges / 2], 2)).flatten(2).to(exact)
        for side in (shapes, onto)
    )
    probes, norms = probes[:, ::stride], targets.square().sum(2).where(onto.lengths > 0, 1e30)

    def choose(tile: slice) -> Tensor:
        return norms[tile, None].baddbmm(probes[tile], targets[tile].mT, alpha=-2).min(2).indices

    nearest = map_tiles(choose, len(norms), 16 * probes.shape[1] * norms.shape[1], norms.device)
    edges = onto.edges.gather(1, nearest)
    offsets = onto.middles.gather(1, nearest) - shapes.middles[:, ::stride]
    along = (dot(offsets, edges) / dot(edges, edges)).clamp(-0.5, 0.5)
    return offsets - along * edges, edges.sgn() * 1j
