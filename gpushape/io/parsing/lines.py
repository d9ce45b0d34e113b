"""Open curves, which are kept when pieces are read.

Each becomes a ribbon of next to no width, and so travels, and is drawn, as any other ring is.
"""

from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.items import as_outline
from gpushape.io.parsing.curves import has_gap
from gpushape.io.parsing.polygons import as_ring, enclosed
from gpushape.io.parsing.tangles import refuse_tangle
from gpushape.io.partial import PieceOptions
from gpushape.options import ReadOptions

_WIDTH = 1e-5  # of the length


def keeps_lines(options: ReadOptions) -> bool:
    return isinstance(options, PieceOptions)


def ribbon(coordinates: Any) -> np.ndarray:
    """A line's ring [P,2]. A line that ends where it began is a ring already."""
    points = _checked(coordinates)
    if (points[0] == points[-1]).all():
        return points
    refuse_tangle(points)
    line = shapely.LineString(points)
    band = shapely.buffer(line, _WIDTH / 2 * line.length, cap_style="flat", join_style="bevel")
    if band.is_empty:
        raise InputError("its outline has zero area")
    return shapely.get_coordinates(max(shapely.get_parts(band), key=shapely.area).exterior)[:-1]


def area_of(geometry: shapely.Geometry) -> shapely.Geometry:
    """Lines become ribbons, and anything else stays as it is."""
    if not isinstance(geometry, shapely.LineString | shapely.MultiLineString):
        return geometry
    lines = shapely.get_parts(shapely.line_merge(geometry))
    return shapely.MultiPolygon([(ribbon(shapely.get_coordinates(line)), []) for line in lines])


def is_open(coordinates: np.ndarray) -> bool:
    """Its ends lie far apart, or an edge between them would cross it or enclose nothing."""
    points = _checked(coordinates)
    if has_gap([points]):
        return True
    line = shapely.LineString(points)
    flat = enclosed(points) < _WIDTH * line.length**2
    return line.is_simple and (flat or not shapely.is_simple(as_ring(points)))


def _checked(coordinates: Any) -> np.ndarray:
    """Two points make a line."""
    pair = isinstance(coordinates, list | np.ndarray) and len(coordinates) == 2
    return as_outline([coordinates[0], *coordinates] if pair else coordinates)
