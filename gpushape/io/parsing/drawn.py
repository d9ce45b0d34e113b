"""Polygons that were drawn on a picture. Each is the same shape as the pixels that it fills."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.items import Item, reaches_frame
from gpushape.io.limits import MAX_PIXELS, MAX_VERTICES, check_limit
from gpushape.io.parsing import runs
from gpushape.io.parsing.polygons import as_ring, region_items, region_of
from gpushape.io.parsing.tangles import refuse_tangle
from gpushape.io.pictures.objects import mask_items
from gpushape.options import Objects

Size = tuple[float, float]  # a picture's width and height; inf where they are not known

_SEAM = 0.75  # pixels: a slit or a bridge that is narrower does not survive filling
_CONCAVE = 1.1  # a seam makes a ring at least this much longer than its convex hull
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
    if len(rings) == 1 and _is_plain(ring := as_ring(rings[0])):
        left, top, right, bottom = shapely.bounds(ring).tolist()
        if min(left, top) >= 0 and right <= size[0] and bottom <= size[1]:
            touches = min(left, top, size[0] - right, size[1] - bottom) < 1
            facts = {"touches_border": touches, "pixelated": True}
            return iter([Item(id, rings[0] - 0.5, metadata, facts=facts)])
    elif filled := _filled(rings, size):
        return mask_items(id, *filled, objects, metadata)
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
        touches = any(reaches_frame(ring, *size) for ring in rings)
        yield item._replace(facts={**item.facts, "touches_border": touches, "pixelated": True})


def _is_plain(ring: shapely.LinearRing) -> bool:
    """Whether it neither crosses itself nor nearly does."""
    if not shapely.is_simple(ring):
        return False
    if shapely.length(ring) <= _CONCAVE * shapely.length(shapely.convex_hull(ring)):
        return True
    corners = shapely.simplify(ring, _SEAM / 2, preserve_topology=False)  # short edges are no seams
    return bool(shapely.minimum_clearance(corners) >= _SEAM)


def _filled(rings: list[np.ndarray], size: Size) -> tuple[np.ndarray, tuple[int, int]] | None:
    """As COCO fills them, on a canvas just large enough: the mask and its offset, if it has one."""
    from pycocotools import mask as coco

    for ring in rings:
        if not shapely.is_simple(as_ring(ring)):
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
    mask, (left, top) = runs.decode(united["counts"].decode(), canvas)
    return mask, (left + int(corner[0]), top + int(corner[1]))
