"""The classic measures of a region. docs/measures.md defines each."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.descriptors.fourier import elliptic_fourier
from gpushape.descriptors.hull import enclose
from gpushape.descriptors.moments import ring_moments
from gpushape.geometry.regions import Regions
from gpushape.geometry.resample import FLAT
from gpushape.geometry.rings import NOISE
from gpushape.tables import DERIVED

VERTEX_BYTES = 256  # of working memory
_TIE, _THIN = 1e-9, 1e-13  # of the moments: a smaller difference, or minor moment, is rounding


@dataclass(frozen=True)
class Measures(Columns):
    """Each is [B], and NaN or 0 where there is no shape."""

    area: Tensor
    perimeter: Tensor
    holes: Tensor
    parts: Tensor
    touches_border: Tensor | None
    boundary: Tensor
    centroid_x: Tensor
    centroid_y: Tensor
    min_x: Tensor
    min_y: Tensor
    max_x: Tensor
    max_y: Tensor
    major_axis: Tensor
    minor_axis: Tensor
    angle: Tensor
    eccentricity: Tensor
    solidity: Tensor
    circularity: Tensor
    fourier: Tensor  # [B,harmonics,4]

    @classmethod
    def of(cls, regions: Regions, harmonics: int = 0) -> Self:
        """Of one tile, at `VERTEX_BYTES` a vertex. The coefficients are not yet normalized."""
        vertices, rings, owner = regions.vertices(), regions.rings.values, regions.rings.rows()
        box, hull = enclose(vertices.values, vertices.bounds(), regions.pixels)
        corner, main = box[:, :2], regions.rings.bounds()[:-1]
        each = ring_moments(rings.values, rings.bounds(), corner[owner], regions.pixels[owner])
        each[:, 1:] *= each[main, 1].sign()[owner, None]

        def per_shape(values: Tensor) -> Tensor:
            return values.new_zeros(len(regions), *values.shape[1:]).index_add_(0, owner, values)

        totals, (main_length, main_area) = per_shape(each), each[main, :2].T
        enclosed, moments = totals[:, 1], totals[:, 2:] / totals[:, 1:2]
        valid = (enclosed > 0) & (regions.pixels | (main_area > FLAT * main_length.square()))
        counted = per_shape(torch.stack([each[:, 1] < 0, each[:, 1] > 0], 1).double())
        shown = torch.stack([enclosed, main_length, *counted.T])
        known = torch.stack([regions.area, regions.perimeter, regions.holes, regions.parts])
        area, perimeter, holes, parts = shown.where(known.isnan(), known) * valid
        noise = regions.pixels[owner] & (each[:, 1].abs() * NOISE < main_area[owner])
        boundary = perimeter + (per_shape(each[:, 0] * ~noise) - main_length)
        columns = [  # in the order of `DERIVED`
            boundary,
            *(moments[:, :2] + corner).T,
            *box.T,
            *_ellipse(moments, regions.pixels),
            (enclosed / hull).clamp(max=1),
            (4 * math.pi * area / boundary.square()).clamp(max=1),
        ]
        fourier = (
            elliptic_fourier(regions.main_rings(), harmonics).where(valid[:, None, None], torch.nan)
            if harmonics
            else area.new_empty(len(area), 0, 4)
        )
        built_in = area, perimeter, holes.long(), parts.long(), regions.touches_border
        derived = torch.stack(columns).where(valid, torch.nan)
        return cls(*built_in, **dict(zip(DERIVED, derived, strict=True)), fourier=fourier)


def _ellipse(moments: Tensor, pixels: Tensor) -> tuple[Tensor, ...]:
    """The means [B,5] of x, y, x², xy and y² -> both axes, the angle and the eccentricity."""
    x, y, xx, xy, yy = moments.T
    xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
    spread, stretch = (xx + yy) / 2, torch.stack([(xx - yy) / 2, xy])
    # Rounding would otherwise give a disc an angle, and part 90° from -90°.
    along, across = stretch.masked_fill(stretch.abs() <= _TIE * spread, 0)
    # A mask's moments are those of its pixels' centres, without each pixel's own 1/12.
    both = spread - pixels.double() / 12 + along.hypot(across) * x.new_tensor([[1], [-1]])
    major, minor = both.masked_fill(both <= _THIN * spread, 0)
    eccentricity = (1 - minor / major).masked_fill(major == 0, 0).sqrt()
    return 4 * major.sqrt(), 4 * minor.sqrt(), across.atan2(along).rad2deg() / 2, eccentricity
