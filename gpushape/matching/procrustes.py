"""Lays outlines on each other point for point, by generalised Procrustes analysis.

Points are complex numbers, so one FFT gives the best turn for every starting point at once.
"""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.errors import InputError
from gpushape.geometry import POINTS, Shapes
from gpushape.geometry.arrays import ArrayLike, as_tensor
from gpushape.geometry.lattice import as_complex
from gpushape.io.memory import AnyShapes, contours_of

_ROUNDS = 6
_POINT_BYTES = 256  # of working memory


def align(
    shapes: AnyShapes | Shapes,
    onto: ArrayLike | None = None,
    *,
    mirror: bool = True,
    upright: bool = False,
) -> Tensor:
    """Outlines float64 [B,200,2] that correspond point for point, for means and PCA.

    Each is centred, scaled to an RMS radius of 1, and turned, mirrored and restarted to fit their
    mean, or else the outline `onto` [200,2], such as the mean of an earlier result.

    >>> aligned = align([masks[0], masks[0].rot90(), masks[0].flip(0)])
    >>> bool((aligned - aligned.mean(0)).abs().max() < 0.01)
    True
    """
    outlines = (
        shapes.outlines()
        if isinstance(shapes, Shapes)
        else contours_of(shapes, margin=False).points
    )
    if onto is None:
        return superimpose(outlines, mirror=mirror, upright=upright)
    target = as_tensor(onto).to(outlines)
    if target.shape != (POINTS, 2) or not target.isfinite().all():
        raise InputError(
            f"onto is one outline of finite numbers [{POINTS},2], such as align(shapes).mean(0); "
            f"got {list(target.shape)}"
        )
    return fit_onto(outlines, target, mirror=mirror, upright=upright)


def superimpose(
    outlines: Tensor, groups: Tensor | None = None, *, mirror: bool = True, upright: bool = False
) -> Tensor:
    """Evenly spaced outlines [B,n,2] -> float64 [B,n,2], each fitted to the mean of its group.

    `groups` [B] counts from 0. Each group faces about as its first member does.
    """
    z, rows = _standard(as_complex(outlines)), torch.arange(len(outlines), device=outlines.device)
    if not len(z):
        return torch.view_as_real(z)
    groups = torch.zeros_like(rows) if groups is None else groups.to(rows)
    first = rows.new_zeros(int(groups.max()) + 1)
    means = z[first.scatter_reduce_(0, groups, rows, "amin", include_self=False)]
    for _ in range(_ROUNDS):
        fitted = _fitted(z, means, groups, mirror, upright)
        sums = torch.zeros_like(torch.view_as_real(means)).index_add_(0, groups, fitted)
        means = torch.view_as_complex(sums)
    return fitted


def fit_onto(outlines: Tensor, target: Tensor, *, mirror: bool, upright: bool) -> Tensor:
    """The same, but each is fitted to one target [n,2]."""
    z, groups = _standard(as_complex(outlines)), outlines.new_zeros(len(outlines), dtype=torch.long)
    if not len(z):
        return torch.view_as_real(z)
    return _fitted(z, _standard(as_complex(target[None])), groups, mirror, upright)


def _standard(z: Tensor) -> Tensor:
    """Centred, and with an RMS radius of 1."""
    centred = z - z.mean(1, keepdim=True)
    radius = torch.view_as_real(centred).square().sum(2).mean(1, keepdim=True).sqrt()
    return centred / radius.where(radius > 0, 1)


def _fitted(z: Tensor, targets: Tensor, groups: Tensor, mirror: bool, upright: bool) -> Tensor:
    count, spectra = z.shape[1], torch.fft.fft(targets).conj()
    places = torch.arange(count, device=z.device)

    def fit(tile: slice) -> Tensor:
        sides = z[tile, None]  # [B,sides,n]
        if mirror and not upright:  # reversed too, so that it runs the same way round
            sides = torch.cat([sides, sides.conj()[..., -places]], 1)
        overlaps = torch.fft.ifft(torch.fft.fft(sides) * spectra[groups[tile], None])
        scores = overlaps.real if upright else torch.view_as_real(overlaps).square().sum(3)
        # Of starts that fit equally, as those of a symmetric shape do, take the first.
        peak = scores.flatten(1).amax(1, keepdim=True)
        best = (scores.flatten(1) >= peak - 1e-9 * peak.abs()).byte().argmax(1)
        row, side, start = torch.arange(len(best), device=z.device), best // count, best % count
        before, at, after = (scores[row, side, (start + step) % count] for step in (-1, 0, 1))
        between = (after - before) / (2 * (2 * at - before - after)).clamp(min=1e-9 * peak[:, 0])
        moved = _restarted(sides[row, side], start + between.nan_to_num(0).clamp(-0.5, 0.5))
        if not upright:
            turn = (moved.conj() * targets[groups[tile]]).sum(1, keepdim=True)
            moved = moved * turn.sgn().where(turn != 0, 1)
        return torch.view_as_real(_standard(moved))

    return map_tiles(fit, len(z), _POINT_BYTES * count, z.device)


def _restarted(z: Tensor, start: Tensor) -> Tensor:
    """Each row from its own start [B], which may lie between two points."""
    places = torch.arange(z.shape[1], device=z.device) + start.floor().long()[:, None]
    rolled = z.gather(1, places % z.shape[1])
    return rolled + (rolled.roll(-1, 1) - rolled) * (start % 1)[:, None]
