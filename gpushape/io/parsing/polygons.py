"""From a record's polygons to items: mended, united, and rid of noise as masks are."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.geometry.rings import NOISE
from gpushape.io.items import Item
from gpushape.io.parsing.kernels import once_repaid
from gpushape.io.parsing.tangles import refuse_tangle
from gpushape.options import Objects

Polygon = list[np.ndarray]  # the outer ring [P,2], then the holes

_SHORT_RING = 2000  # vertices: beyond this, GEOS is quicker than comparing stretches in pairs
_LONG_RING = 10_000  # vertices: from here on, even finding one crossing of a tangle is slow


def polygon_items(
    id: str, polygons: list[Polygon], objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """One item with all the parts, one with the largest, or one for each."""
    if len(polygons) == len(polygons[0]) == 1 and is_simple(polygons[0][0]):
        return iter([Item(id, polygons[0][0], metadata)])
    return region_items(id, region_of(polygons), objects, metadata)


def region_items(
    id: str, region: shapely.Geometry, objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """The same for a valid geometry."""
    polygons = polygons_of(region)
    if not polygons:
        raise InputError("its outline has zero area")
    areas = [enclosed(polygon[0]) for polygon in polygons]
    largest = max(areas)
    parts = [p for p, area in zip(polygons, areas, strict=True) if area * NOISE >= largest]
    if objects == "each" and len(polygons) > 1:  # as a shape of its own, an islet is no noise
        for number, part in enumerate(polygons, 1):
            yield _item(f"{id}#{number}", [part], dict(metadata), 1)
    elif objects == "largest":
        item = _item(id, [polygons[areas.index(largest)]], metadata, len(parts))
        yield item._replace(whole=False)
    else:
        yield _item(id, parts, metadata, len(parts))


def region_of(polygons: list[Polygon]) -> shapely.Geometry:
    """What the polygons cover, as a valid geometry. Those that touch or overlap are united."""
    linear = ([*map(as_ring, polygon)] for polygon in polygons)
    given = shapely.multipolygons([shapely.Polygon(outer, holes) for outer, *holes in linear])
    if given.is_valid:
        return given
    filled = ([*map(_filled, polygon)] for polygon in polygons)
    # A hole that leaves nothing is the outer ring, saved twice.
    return shapely.union_all([(area - shapely.union_all(holes)) or area for area, *holes in filled])


def polygons_of(geometry: shapely.Geometry) -> list[Polygon]:
    """The rings of a geometry's areas. Its points and lines are left out."""
    rings = map(shapely.get_rings, _areas(geometry))
    return [[shapely.get_coordinates(ring)[:-1] for ring in polygon] for polygon in rings]


def nested(rings: list[np.ndarray]) -> list[Polygon]:
    """Sorts rings into parts and their holes: a ring that lies inside a part is a hole in it."""
    if len(rings) == 1:
        return [rings]
    rings = sorted(rings, key=enclosed, reverse=True)
    regions = [_filled(ring) for ring in rings]
    around, inside = shapely.STRtree(regions).query(regions, "covers")
    parents = np.full(len(rings), -1)  # the smallest ring around each
    np.maximum.at(parents, inside[around < inside], around[around < inside])
    polygons: dict[int, Polygon] = {}
    for number, parent in enumerate(parents.tolist()):
        if parent not in polygons:
            polygons[number] = [rings[number]]
        elif not regions[number].equals(regions[parent]):  # which is the same ring, saved twice
            polygons[parent].append(rings[number])
    return list(polygons.values())


def is_simple(points: np.ndarray) -> bool:
    return bool(bounds_if_clear(points, 0) or shapely.is_simple(as_ring(points)))


def bounds_if_clear(points: np.ndarray, gap: float) -> tuple[float, float, float, float] | None:
    """A short cut past GEOS for the usual ring, whose edges all keep `gap` from all but the next.

    None says nothing: the ring may be as clear, and the kernel not yet worth loading.
    """
    kernel = once_repaid("clearance") if len(points) <= _SHORT_RING else None
    return kernel.bounds_if_clear(np.ascontiguousarray(points), float(gap)) if kernel else None


def as_ring(points: np.ndarray) -> shapely.LinearRing:
    if len(points) > _LONG_RING:
        refuse_tangle(points)
    return shapely.linearrings(points)


def enclosed(ring: np.ndarray) -> float:
    x, y = (ring - ring[0]).T
    return abs(float(x[:-1] @ y[1:] - y[:-1] @ x[1:])) / 2


def _filled(ring: np.ndarray) -> shapely.Geometry:
    """The inside by the even-odd rule, without seams, spikes or the specks that slips leave."""
    if (polygon := shapely.Polygon(as_ring(ring))).is_valid:
        return polygon
    refuse_tangle(ring)
    pieces = _areas(shapely.make_valid(polygon))
    sizes = shapely.area(pieces)
    return shapely.MultiPolygon(list(pieces[sizes * NOISE >= sizes.max(initial=0)]))


def _areas(geometry: shapely.Geometry) -> np.ndarray:
    parts = shapely.get_parts(geometry)
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():  # collections nest
        parts = shapely.get_parts(parts)
    return parts[
        (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)
    ]


def _item(id: str, polygons: list[Polygon], metadata: dict[str, Any], parts: int) -> Item:
    rings = [(r, -enclosed(r) if n else enclosed(r)) for p in polygons for n, r in enumerate(p)]
    area = abs(sum(signed for _, signed in rings))
    main, largest = rings.pop(max(range(len(rings)), key=lambda n: rings[n][1]))
    others = [ring for ring in rings if abs(ring[1]) * NOISE >= largest > 0]
    facts = {"area": area, "holes": sum(signed < 0 for _, signed in others), "parts": parts}
    return Item(id, main, metadata, facts=facts, others=others)
