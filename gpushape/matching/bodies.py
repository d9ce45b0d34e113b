"""Shapes as rigid bodies: their edges, moments and measures. Points are complex numbers."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import spread
from gpushape.compute.tiling import map_tiles
from gpushape.descriptors.projection import to_int8
from gpushape.geometry import POINTS, Shapes
from gpushape.geometry.lattice import STEP

_FAINT = 1 / 250  # of the main ring's area: a ring so small may have been dropped from a copy
_SMALL_PERIMETER = 300  # pixels
_EXTENT_SCALE = 5  # from pixels to int8


@dataclass(frozen=True)
class Bodies(Columns):
    """Shapes as they lie in their sources, but centred and of size 1. Padding has no length."""

    middles: Tensor  # complex [P,N]
    edges: Tensor  # complex [P,N]
    lengths: Tensor  # [P,N]
    caps: Tensor  # [P,N]: the most that an edge's distance from the other shape counts
    weights: Tensor  # [P,2,N]: each edge's share of the area, and of its second moment
    thickness: Tensor  # [P,1]: twice the area over the perimeter
    pixel: Tensor  # [P,1]; 0 for an exact outline
    lattice_unit: Tensor  # [P,1]
    size: Tensor  # float64 [P,1]: the area's RMS radius in source coordinates


def bodies_of(shapes: Shapes) -> Bodies:
    edges, rings = to_complex(shapes.steps.float()), shapes.others.values
    middles, caps = edges.cumsum(1) - edges / 2, torch.full_like(edges.real, torch.inf)
    if len(rings):
        *ends, bounds = shapes.edges()
        (start, end), counts, ring = map(to_complex, ends), bounds.diff(), rings.steps.rows()
        row, place = spread(counts)
        terms = torch.stack([cross(start, end), (end - start).abs()], 1)
        twice_area, length = terms.new_zeros(len(rings), 2).index_add(0, ring, terms)[ring].T
        # Redrawing may lose a faint or narrow ring, so its absence costs little.
        excess = (twice_area.abs() - _FAINT * cross(middles, edges).sum(1)[row]).clamp(min=0)
        middles, edges, caps = (pad(x, (0, int(counts.max()))) for x in (middles, edges, caps))
        at = row, POINTS + place
        middles[at], edges[at] = ((start + end) / 2).to(edges), (end - start).to(edges)
        caps[at] = (2 * excess / length.clamp(min=1)).float()
    # A band along the edges steadies the moments of shapes that are thinner than a step is long.
    lengths = dot(edges, edges).sqrt()
    fan, band = cross(middles, edges), lengths * (total(lengths) / (2 * POINTS))
    middles = middles - total((fan / 3 + band) * middles) / total(fan / 2 + band)
    fan = cross(middles, edges)
    weights = torch.stack([fan / 2 + band, (fan / 4 + band) * dot(middles, middles)], 1)
    totals, unit = weights.sum(2, keepdim=True), to_complex(shapes.frame[:, None, 2:])
    shrink = (totals[:, 0] / totals[:, 1]).abs().sqrt()
    turn, size = unit.sgn().to(edges) * shrink, unit.abs() / shrink
    thickness, pixel = total(fan).abs() / total(lengths), (shapes.pixelated[:, None] / size).float()
    outline = middles * turn, edges * turn, lengths * shrink, caps * shrink
    return Bodies(*outline, weights / totals, thickness * shrink, pixel, shrink, size)


def moments(shapes: Bodies, harmonics: int) -> Tensor:
    """Complex [P,2,harmonics+1]: how the area lies round the centre. High orders count less."""
    orders = torch.arange(harmonics + 1, device=shapes.size.device)
    angles = shapes.middles.imag.contiguous().atan2(shapes.middles.real.contiguous())
    angles = angles[:, None] * orders[:, None]
    moments = torch.complex(shapes.weights @ angles.cos().mT, shapes.weights @ angles.sin().mT)
    return moments / (orders / 4).clamp(min=1)


def measures(shapes: Bodies) -> Tensor:
    """[P,5]: the RMS radius, thickness, perimeter, mean bend between steps, and detail."""
    z, perimeter, bends = shapes.middles, total(shapes.lengths), shapes.edges.diff()
    radius = (total(shapes.lengths * dot(z, z)) / perimeter).sqrt()
    bend = total(shapes.lengths[:, 1:] * bends.abs()) / perimeter
    # Detail is the mean distance from the ellipse with the same moments, on which `level` is 1.
    stretch = total(shapes.weights[:, 1] * z.sgn().square())
    normal = (z - stretch * z.conj()) / (2 - 2 * dot(stretch, stretch)).clamp(min=1e-6)
    level = dot(z, normal).abs().sqrt()
    detail = total(shapes.lengths * ((level - 1) * level / normal.abs()).abs().nan_to_num())
    return torch.cat([radius, shapes.thickness, perimeter, bend, detail / perimeter], 1)


def is_small(shapes: Shapes) -> Tensor:
    perimeter = shapes.frame[:, 2:].norm(dim=1) * (STEP * POINTS)
    return shapes.pixelated & (perimeter <= _SMALL_PERIMETER)


def extent_codes(shapes: Shapes) -> Tensor:
    """int8 [B,32]: seven lengths in pixels, which flips and quarter turns do not change."""

    def code(tile: slice) -> Tensor:
        bodies = bodies_of(shapes[tile])
        with torch.autocast(shapes.device.type, enabled=False):
            spreads = moments(bodies, 4)[:, 1, 1:]
        stretch = torch.view_as_real(spreads[:, 1]).abs()
        lengths = pad(
            torch.cat([stretch, spreads.abs()[:, [0, 2, 3]], bodies.thickness], 1), (1, 0), value=1
        )
        return pad(to_int8((lengths * bodies.size).nan_to_num(), _EXTENT_SCALE), (0, 25))

    return map_tiles(code, len(shapes), 1 << 16, shapes.device)


def to_complex(pairs: Tensor) -> Tensor:
    return torch.complex(*pairs.unbind(-1))


def dot(a: Tensor, b: Tensor) -> Tensor:
    return a.real * b.real + a.imag * b.imag


def cross(a: Tensor, b: Tensor) -> Tensor:
    return a.real * b.imag - a.imag * b.real


def total(values: Tensor) -> Tensor:
    return values.sum(1, keepdim=True)
