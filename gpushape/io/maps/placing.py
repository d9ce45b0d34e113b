"""Turns geometries and their reference system into items."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.items import Item, Skipped, as_outline, attempt
from gpushape.io.maps import globe
from gpushape.io.parsing.lines import area_of, keeps_lines
from gpushape.io.parsing.polygons import Polygon, polygon_items, polygons_of, region_of
from gpushape.io.placement import Placed, Placement, degrees_per_unit, reference_system
from gpushape.options import ReadOptions

DEGREES = "OGC:CRS84"

_USUAL_DEGREES = 10  # most features on a map are smaller, and most drawn in pixels are larger


def geometry_items(
    ids: Iterable[str],
    geometries: Iterable[shapely.Geometry | None],
    metadata: Iterable[Mapping[str, Any]],
    crs: Any,
    options: ReadOptions,
) -> Iterator[Item | Skipped]:
    """Longitude and latitude are projected around each shape; other coordinates stay as they are.

    Args:
        crs: A `pyproj.CRS`, a name or a code for one, or None for plain coordinates.
    """
    name = None if crs is None else crs_name(crs)
    for id, geometry, fields in zip(ids, geometries, metadata, strict=True):
        yield from attempt(placed_items, id, geometry, fields, name, options)


def placed_items(
    id: str,
    geometry: shapely.Geometry | None,
    fields: Mapping[str, Any],
    crs: str | None,
    options: ReadOptions,
) -> Iterator[Item]:
    """The same for one geometry, whose faults are raised."""
    if geometry is None:
        raise InputError("it has no geometry")
    if geometry.is_empty:
        raise InputError("its geometry is empty")
    geometry = area_of(geometry) if keeps_lines(options) else geometry
    if isinstance(geometry, shapely.Polygon) and not shapely.get_num_interior_rings(geometry):
        polygons = [[shapely.get_coordinates(geometry)]]  # the usual case, quickly
    elif not (polygons := polygons_of(geometry)):
        raise InputError(f"it is a {geometry.geom_type}, which has no area")
    return map_items(id, polygons, fields, crs, options)


def map_items(
    id: str,
    rings: list[list[Any]],
    fields: Mapping[str, Any],
    crs: str | None,
    options: ReadOptions,
) -> Iterator[Item]:
    """The same for each polygon's outer ring and holes, as unchecked pairs of coordinates."""
    polygons = [
        [as_outline(outer), *(as_outline(h) for h in holes if len(h) > 2)]
        for outer, *holes in rings
    ]
    y_sign = options.y_sign("up")
    if not (crs and (unit := degrees_per_unit(crs))):
        return _items(id, polygons, fields, Placement(crs, None, y_sign), options)
    if unit == len(polygons) == 1 and (centre := globe.centre_if_small(polygons[0][0])):
        return _items(id, polygons, fields, Placement(crs, centre, y_sign), options)

    polygons = globe.in_one_piece([[ring * unit for ring in polygon] for polygon in polygons])
    if len(polygons) > 1:  # parts that touch would no longer do so exactly, once projected
        polygons = polygons_of(region_of(polygons)) or polygons

    def projected(id: str, parts: list[Polygon]) -> Iterator[Item]:
        central = [max(parts, key=globe.ground_area)] if options.objects == "largest" else parts
        placement = Placement(crs, globe.centre_of(central), y_sign)
        dense = [[*map(globe.with_short_edges, polygon)] for polygon in parts]
        return _items(id, dense, fields, placement, options)

    if options.objects != "each" or len(polygons) == 1:
        return projected(id, polygons)
    return (item for n, part in enumerate(polygons, 1) for item in projected(f"{id}#{n}", [part]))


def crs_name(crs: Any) -> str:
    """A short text that stands for the system, such as EPSG:4326."""
    return _short_name(str(getattr(crs, "srs", crs)))


def guess_crs(geometries: np.ndarray, options: ReadOptions) -> str | None:
    """For a file that names no system: degrees, if the geometries look like features of a map."""
    corners = shapely.bounds(geometries).reshape(-1, 2, 2)
    corners = corners[np.isfinite(corners).all((1, 2))]
    if options.y_axis == "down" or not len(corners) or not globe.within_globe(corners).all():
        return None
    return DEGREES if np.median(np.ptp(corners, axis=1).max(1)) < _USUAL_DEGREES else None


@lru_cache
def _short_name(name: str) -> str:
    return reference_system(name).to_string()


def _items(
    id: str,
    polygons: list[Polygon],
    fields: Mapping[str, Any],
    placement: Placement,
    options: ReadOptions,
) -> Iterator[Item]:
    planar = [[*map(placement.apply, polygon)] for polygon in polygons]
    for item in polygon_items(id, planar, options.objects, {}):
        yield item._replace(metadata=Placed(fields, placement))
