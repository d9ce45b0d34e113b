"""How closely two outlines can be laid on each other by moving, turning, scaling and mirroring.

The search methods forgive bends and stretches, so they put a close relative as near as a resampled
copy. The gap of a rigid overlay tells the two apart.
"""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.geometry.lattice import lattice_points

_SLIDE = 6  # samples: pixel staircases shift them along the outline, but not off it
_REFITS = 3
_PAIR_BYTES = 1 << 16


def overlay_gaps(first: Tensor, second: Tensor, mirror: bool, limit: float) -> Tensor:
    """Steps [P,n,2] of P pairs -> [P] RMS gaps between the outlines, as shares of the RMS radius.

    A pair that plainly exceeds `limit` gets inf.
    """

    def measure(tile: slice) -> Tensor:
        a = _standard(first[tile])
        b = _turned_onto(a, _standard(second[tile]), mirror)
        equal = (first[tile] == second[tile]).flatten(1).all(1)
        gaps = torch.where(equal, 0.0, torch.inf).float()
        # Sliding makes the gap between samples up to ten times that between the outlines.
        hopeful = ~equal & (_rms(a - b) <= 10 * limit)
        gaps[hopeful] = _refined_gap(a[hopeful], b[hopeful])
        return gaps

    return map_tiles(measure, len(first), _PAIR_BYTES, first.device)


def _standard(steps: Tensor) -> Tensor:
    """Complex points [P,n], centred and of unit RMS radius."""
    points = torch.view_as_complex(lattice_points(steps).float())
    points = points - points.mean(1, keepdim=True)
    return points / _rms(points)[:, None]


def _turned_onto(a: Tensor, b: Tensor, mirror: bool) -> Tensor:
    """`b` with the start, turn and side that fit `a` best. One FFT tries every start."""
    count = a.shape[1]
    sides = torch.stack([b, b.flip(1).conj()][: 1 + mirror], dim=1)  # [P,S,n]
    fits = torch.fft.ifft(torch.fft.fft(sides) * torch.fft.fft(a).conj()[:, None]).flatten(1)
    best = _squares(fits).argmax(1, keepdim=True)
    order = best // count * count + (best + torch.arange(count, device=a.device)) % count
    return sides.flatten(1).gather(1, order) * fits.gather(1, best).sgn().conj()


def _refined_gap(a: Tensor, b: Tensor) -> Tensor:
    """Refits `b` by least squares to the nearest places on `a`, and the other way round."""
    for _ in range(_REFITS):
        moving = torch.cat([b, _nearest_on(b, a)], dim=1)
        fixed = torch.cat([_nearest_on(a, b), a], dim=1)
        start, end = moving.mean(1, keepdim=True), fixed.mean(1, keepdim=True)
        factor = ((fixed - end) * (moving - start).conj()).mean(1) / _rms(moving - start).square()
        b = (b - start) * factor[:, None] + end
    return _rms(torch.cat([_nearest_on(b, a) - a, _nearest_on(a, b) - b], dim=1))


def _nearest_on(outline: Tensor, points: Tensor) -> Tensor:
    """Each point's foot on the nearest edge of `outline` within `_SLIDE` of its own place."""
    count = outline.shape[1]
    edges = outline.roll(-1, 1) - outline
    middles = outline + edges / 2
    wrapped = torch.cat([middles[:, -_SLIDE:], middles, middles[:, :_SLIDE]], dim=1)
    offsets = wrapped.unfold(1, count, 1) - points[:, None]  # [P,2·_SLIDE+1,n]
    slide = _squares(offsets).min(1).indices - _SLIDE
    nearest = (torch.arange(count, device=points.device) + slide) % count
    start, edge = outline.gather(1, nearest), edges.gather(1, nearest)
    along = ((points - start) * edge.conj()).real / _squares(edge).clamp(min=1e-12)
    return start + edge * along.clamp(0, 1)


def _squares(z: Tensor) -> Tensor:
    return z.real.square() + z.imag.square()


def _rms(z: Tensor) -> Tensor:
    return _squares(z).mean(1).sqrt()
