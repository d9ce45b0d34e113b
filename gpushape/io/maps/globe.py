"""Polygons in longitude and latitude, made ready to be projected."""

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.limits import MAX_VERTICES, check_limit
from gpushape.io.parsing.polygons import Polygon, as_ring, enclosed

_SLACK = 1e-6  # degrees by which rounding may overstep a pole or fall short of a full turn
_LONGEST_EDGE = 0.25  # degrees; it then bows by under a thousandth of its length
_DECIMALS = 1  # of a centre, so that neighbours share a projection; it turns them by under 0.05°
_WIDEST_EDGE = 270  # degrees; a wider one is taken to cross the 180th meridian instead


def within_globe(coordinates: np.ndarray) -> np.ndarray:
    """For each of the points [...,2], whether it can be a longitude and a latitude."""
    return np.all(np.abs(coordinates) <= (360 + _SLACK, 90 + _SLACK), axis=-1)


def in_one_piece(polygons: list[Polygon]) -> list[Polygon]:
    """Adds turns to longitudes, so that nothing is cut by the 180th meridian."""
    points = np.concatenate([ring for polygon in polygons for ring in polygon])
    if not within_globe(points).all():
        raise InputError("its coordinates are out of range for longitude and latitude")
    if np.ptp(points[:, 0]) <= 180:
        return polygons
    unwrapped = [[*map(_unwrapped, polygon)] for polygon in polygons]
    largest = max((outer for outer, *_ in unwrapped), key=enclosed)
    outers = (_beside(outer, largest) for outer, *_ in unwrapped)
    return [
        [outer, *(_beside(hole, outer) for hole in holes)]
        for outer, (_, *holes) in zip(outers, unwrapped, strict=True)
    ]


def with_short_edges(ring: np.ndarray) -> np.ndarray:
    """An edge is straight in degrees, so a long one is a curve on any other plane."""
    ring = ring.clip((-np.inf, -90), (np.inf, 90))
    if np.ptp(ring, axis=0).max() <= _LONGEST_EDGE:
        return ring
    line = shapely.linearrings(ring)
    check_limit(line.length / _LONGEST_EDGE, MAX_VERTICES, "vertices")
    return shapely.get_coordinates(shapely.segmentize(line, _LONGEST_EDGE))[:-1]


def centre_of(polygons: list[Polygon]) -> tuple[float, float]:
    """Where to project them from. It does not depend on how densely their edges are sampled."""
    outers = [outer for outer, *_ in polygons]
    if len(outers) == 1:
        x, y = _middle(outers[0])
    else:
        weights = [*map(ground_area, polygons)]
        x, y = np.average([*map(_middle, outers)], 0, weights if any(weights) else None)
    if girdle := [outer for outer in outers if np.ptp(outer[:, 0]) >= 360 - _SLACK]:
        return float(_middle(girdle[0])[0]), 90.0 if y >= 0 else -90.0
    return round(float(x), _DECIMALS), round(float(y), _DECIMALS)


def centre_if_small(ring: np.ndarray) -> tuple[float, float] | None:
    """Most rings, such as a building's, need nothing else that this module does."""
    (west, south), (east, north) = ring.min(0).tolist(), ring.max(0).tolist()
    if (
        max(east - west, north - south) > _LONGEST_EDGE
        or max(-west, east) > 360
        or max(-south, north) > 89
    ):
        return None
    return round((west + east) / 2, _DECIMALS), round((south + north) / 2, _DECIMALS)


def ground_area(polygon: Polygon) -> float:
    """In proportion to what its outer ring encloses on the globe."""
    longitude, latitude = polygon[0].T
    return enclosed(np.column_stack([longitude, np.sin(np.radians(latitude))]))


def _unwrapped(ring: np.ndarray) -> np.ndarray:
    closed = np.concatenate([ring, ring[:1]])
    widths = np.abs(np.diff(closed[:, 0]))
    crosses = ((widths > _WIDEST_EDGE) & (widths < 360 - _SLACK)).any()
    if widths.max() <= 180 or (not crosses and shapely.is_simple(as_ring(ring))):
        return ring
    closed[:, 0] += 360 * np.round((np.unwrap(closed[:, 0], period=360) - closed[:, 0]) / 360)
    if closed[-1, 0] == closed[0, 0]:
        return closed[:-1]
    pole = np.copysign(90, ring[:, 1].mean())  # it runs around the globe, and so encloses one
    return np.concatenate([closed, [(closed[-1, 0], pole), (closed[0, 0], pole)]])


def _beside(ring: np.ndarray, other: np.ndarray) -> np.ndarray:
    return ring + np.array([360 * round((_middle(other)[0] - _middle(ring)[0]) / 360), 0])


def _middle(ring: np.ndarray) -> np.ndarray:
    return (ring.min(0) + ring.max(0)) / 2
