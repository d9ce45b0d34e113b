"""Polygons that were drawn on a picture. Each is the same shape as the pixels that it fills."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.geometry.rings import NOISE
from gpushape.io.items import Item
from gpushape.io.limits import MAX_PIXELS, MAX_VERTICES, check_limit
from gpushape.io.parsing import runs
from gpushape.io.parsing.polygons import (
    as_ring,
    bounds_if_clear,
    is_simple,
    region_items,
    region_of,
)
from gpushape.io.parsing.tangles import refuse_tangle
from gpushape.io.pictures.objects import run_items
from gpushape.options import Objects

Size = tuple[float, float]  # a picture's width and height; inf where they are not known

_SLIT = 0.75  # pixels: a narrower gap seldom survives filling
_ROUND_A_HOLE = math.radians(210)  # the least turn: a half, and the angle at its mouth
_LARGEST_CANVAS = 16_000_000  # pixels; on a larger one, a pixel is too small to matter


def size_of(width: Any, height: Any) -> Size:
    """From what a file states, which may be missing or no number."""
    known = all(isinstance(side, int | float) and 0 < side < 2**31 for side in (width, height))
    return (width, height) if known else (math.inf, math.inf)


def drawn_items(
    id: str, rings: list[np.ndarray], size: Size, objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """The union of rings [P,2] within the picture. Pixel corners lie at whole numbers, as in COCO.

    A plain ring keeps its exact vertices. Others are filled, since only pixels tell whether two
    edges that nearly meet leave a gap.
    """
    if bounds := len(rings) == 1 and _bounds_if_plain(rings[0]):
        left, top, right, bottom = bounds
        if min(left, top) >= 0 and right <= size[0] and bottom <= size[1]:
            touches = min(left, top, size[0] - right, size[1] - bottom) < 1
            return iter([Item(id, rings[0] - 0.5, metadata, facts=_facts(touches, size))])
    elif filled := _filled(rings, size):
        return run_items(id, *filled, objects, metadata)
    return clipped_items(id, region_of([[ring] for ring in rings]), size, objects, metadata)


def clipped_items(
    id: str, region: shapely.Geometry, size: Size, objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """What a valid geometry covers of the picture, in the same coordinates."""
    seen = region & shapely.box(0, 0, *np.minimum(size, 2**31))
    if region.area and not seen.area:
        raise InputError("it lies outside its picture")
    for item in region_items(id, shapely.transform(seen, lambda xy: xy - 0.5), objects, metadata):
        rings = item.shape, *(ring for ring, _ in item.others)
        touches = any(_reaches_frame(ring, *size) for ring in rings)
        yield item._replace(facts={**item.facts, **_facts(touches, size)})


def _facts(touches: bool, size: Size) -> dict[str, Any]:
    corner = size[0] - 0.5, size[1] - 0.5
    return {"touches_border": touches, "pixelated": True, "far_corner": corner}


def _reaches_frame(ring: np.ndarray, width: float, height: float) -> bool:
    """Whether a ring [P,2] in image coordinates enters the outermost pixels."""
    x, y = ring.T
    return bool(ring.min() < 0.5 or x.max() > width - 1.5 or y.max() > height - 1.5)


def _bounds_if_plain(points: np.ndarray) -> Sequence[float] | None:
    if bounds := bounds_if_clear(points, _SLIT):
        return bounds
    is_plain = shapely.is_simple(ring := as_ring(points)) and not _has_slit(points, ring)
    return shapely.bounds(ring).tolist() if is_plain else None


def _has_slit(points: np.ndarray, ring: shapely.LinearRing) -> bool:
    """Whether a hairline leads to a hole: that is how people draw one with a single ring."""
    if _curl(points) < _ROUND_A_HOLE:  # the usual case, quickly
        return False
    grown = shapely.buffer(polygon := shapely.polygons(ring), _SLIT / 2, join_style="bevel")
    holes = shapely.get_rings(grown)[1:]
    return any(shapely.Polygon(hole).area * NOISE >= polygon.area for hole in holes)


def _curl(points: np.ndarray) -> float:
    """The most that a stretch of a simple ring [P,2] turns against the ring as a whole."""
    z = points.ravel().view(np.complex128)
    z = np.concatenate([z, z[:2]])
    edges = z[1:] - z[:-1]
    if np.count_nonzero(edges) < len(edges):  # a point is given twice
        distinct = points[edges[:-1] != 0]
        return _curl(distinct) if len(distinct) > 2 else 0
    turns = edges[1:] * edges[:-1].conj()
    heading = np.add.accumulate(np.arctan2(turns.imag.copy(), turns.real.copy()))
    heading = heading if heading[-1] > 0 else -heading
    most = np.maximum.accumulate(heading)
    # The stretch may pass the start, where the heading of the lap before was a whole turn less.
    return float((np.maximum(most, most[-1] - heading[-1]) - heading).max())


def _filled(rings: list[np.ndarray], size: Size) -> tuple[runs.Runs, tuple[int, int]] | None:
    """As COCO fills them, on a canvas just large enough: the runs and their offset, if any."""
    from pycocotools import mask as coco

    for ring in rings:
        if not is_simple(ring):
            refuse_tangle(ring)
    points = np.concatenate(rings)
    corner = (np.floor(points.min(0)) - 1).clip(0)
    columns, rows = (np.minimum(np.ceil(points.max(0)) + 1, size) - corner).clip(1).tolist()
    check_limit(max(rows, columns), MAX_PIXELS, "pixels a side")
    # pycocotools walks every edge in fifths of a pixel, and checks none of its allocations.
    steps = np.abs(np.diff(points, axis=0, prepend=corner[None])).sum()
    if rows * columns > _LARGEST_CANVAS or steps > MAX_VERTICES:
        return None
    canvas = [int(rows), int(columns)]
    united = coco.merge(coco.frPyObjects([(r - corner).ravel().tolist() for r in rings], *canvas))
    if not coco.area(united):
        return None
    return runs.parse(united["counts"].decode(), canvas), (int(corner[0]), int(corner[1]))
