"""A geometry in a table's cell: WKB, as bytes or in hexadecimal, WKT, or GeoArrow's points."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.items import Item, as_outline
from gpushape.io.maps.placing import guess_crs, placed_items
from gpushape.options import ReadOptions

_HEX_WKB = re.compile(r"0[01](?:[0-9A-Fa-f]{2}){20,}+")
_WKT = re.compile(
    r"\s*(?:SRID=\d+;)?(?=(?:(?:MULTI)?(?:POLYGON|LINESTRING|POINT)|GEOMETRYCOLLECTION)"
    r"\s?Z?M?\s?(?:\(|EMPTY))",
    re.IGNORECASE,
)
_MOST_COLLECTIONS = 100  # GEOS parses one inside another by recursion


def is_geometry(cell: Any) -> bool:
    """By its looks alone, so it may yet be damaged."""
    if isinstance(cell, str):
        return bool(_HEX_WKB.fullmatch(cell) or _WKT.match(cell))
    return isinstance(cell, bytes) or _depth(cell) in (2, 3)


def geometry_of(cell: Any) -> shapely.Geometry | None:
    """None if the cell is empty or damaged. Rings that were left open are closed."""
    if isinstance(cell, list):
        polygons = cell if _depth(cell) == 3 else [cell]
        rings = ([*map(points_of, polygon)] for polygon in polygons if polygon)
        return shapely.MultiPolygon([(outer, holes) for outer, *holes in rings])
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            if not (isinstance(cell, str) and (start := _WKT.match(cell))):
                return shapely.from_wkb(cell, on_invalid="fix")
            if cell.upper().count("COLLECTION") > _MOST_COLLECTIONS:
                return None
            return shapely.from_wkt(cell[start.end() :], on_invalid="fix")
    except NotImplementedError:
        raise InputError("its geometry has arcs; save it as polygons") from None


def is_ring(cell: Any) -> bool:
    """A list of points that are records with `x` and `y`."""
    return _depth(cell) == 1


def points_of(ring: Any) -> np.ndarray:
    try:
        return as_outline([(point["x"], point["y"]) for point in ring])
    except (TypeError, KeyError):
        raise InputError("its geometry is damaged") from None


def cell_items(
    id: str, cell: Any, fields: dict[str, Any], crs: str | None, options: ReadOptions
) -> Iterator[Item]:
    if (geometry := geometry_of(cell)) is None and cell:
        raise InputError("its geometry is damaged")
    return placed_items(id, geometry, fields, crs, options)


def guess_crs_of(cells: Iterable[Any], options: ReadOptions) -> str | None:
    geometries = []
    for cell in filter(is_geometry, cells):
        with suppress(InputError):
            geometries.append(geometry_of(cell))
    return guess_crs(np.array(geometries, object), options)


def _depth(cell: Any) -> int | None:
    """How many lists lie round its first point."""
    depth = 0
    while isinstance(cell, list) and cell:
        cell, depth = cell[0], depth + 1
    return depth if isinstance(cell, dict) and "x" in cell and "y" in cell else None
