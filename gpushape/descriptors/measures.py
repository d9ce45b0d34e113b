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
from gpushape.io.fields import DERIVED

VERTEX_BYTES = 256  # of working memory
_ROUND = 1e-9  # moments that are this alike in all directions have no angle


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

        totals, main_length = per_shape(each), each[main, 0]
        enclosed = totals[:, 1]
        x, y, xx, xy, yy = (totals[:, 2:] / enclosed[:, None]).T
        # A mask's moments are those of its pixels' centres, without each pixel's own 1/12.
        spread = (xx - x * x + yy - y * y) / 2 - regions.pixels.double() / 12
        stretch = torch.complex((xx - x * x - yy + y * y) / 2, xy - x * y)
        # Rounding would otherwise give a disc an angle, and part 90° from -90°.
        least = _ROUND * (spread + regions.pixels)
        stretch = torch.complex(
            *(part.where(part.abs() > least, 0) for part in (stretch.real, stretch.imag))
        )
        major, minor = (spread + sign * stretch.abs() for sign in (1, -1))
        major, minor = (v.where(v > least * _ROUND**0.5, 0) for v in (major, minor))

        valid = (enclosed > 0) & (regions.pixels | (each[main, 1] > FLAT * main_length.square()))
        shown = (
            enclosed,
            main_length,
            *(per_shape((sign * each[:, 1] > 0).double()) for sign in (-1, 1)),
        )
        known = torch.stack([regions.area, regions.perimeter, regions.holes, regions.parts])
        area, perimeter, holes, parts = known.where(~known.isnan(), torch.stack(shown)) * valid
        noise = regions.pixels[owner] & (each[:, 1].abs() * NOISE < each[main, 1][owner])
        boundary = perimeter + (per_shape(each[:, 0] * ~noise) - main_length)
        columns = [
            boundary,
            x + corner[:, 0],
            y + corner[:, 1],
            *box.T,
            4 * major.sqrt(),
            4 * minor.sqrt(),
            stretch.angle().rad2deg() / 2,
            (1 - minor / major).where(major > 0, 0).sqrt(),
            (area.where(regions.pixels, enclosed) / hull).clamp(max=1),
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
