"""Text or CSV with a point a row: one outline, or several told apart by keys or blank lines."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.ids import record_ids
from gpushape.io.items import Item, as_outline
from gpushape.io.maps.placing import DEGREES, placed_items
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.io.parsing.figures import CIRCLE
from gpushape.io.parsing.grouping import group_rows
from gpushape.io.parsing.layout import LONGITUDE, Layout, layout_of, names, place_of
from gpushape.io.parsing.lines import is_open, keeps_lines, ribbon
from gpushape.io.parsing.polygons import is_simple, polygon_items
from gpushape.io.parsing.strays import refuse_stray, without_counts
from gpushape.io.parsing.tables import Points, read_points, tables_in
from gpushape.io.placement import Placed, Placement
from gpushape.options import ReadOptions

_LINES = ("line", "path")  # of napari


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    tables = tables_in(entry)
    layout = layout_of(first := next(tables), options.columns)
    titles, start, x, y, keys = layout
    points = without_counts(read_points(first, tables, start, len(titles), x, y))
    own = [_id_column(options.id_field, layout)] if options.id_field else []
    groups = group_rows(points, titles, (*keys, *own) if keys else (), own)
    points = points if groups.order is None else _gathered(points, groups.order)

    labels = points.others[own[0]].filled_down().at(groups.starts) if own else groups.keys
    ids = [entry.name] if labels == [None] else record_ids(entry.name, labels, options.id_field)
    fields = {titles[p]: c.shared(groups.starts) for p, c in points.others.items() if titles[p]}

    def records() -> Iterator[tuple[Any, ...]]:
        bounds = pairwise([*groups.starts.tolist(), len(points.xy)])
        for number, (id, (a, b)) in enumerate(zip(ids, bounds, strict=True)):
            metadata = {name: c[number] for name, c in fields.items() if c[number]}
            yield 20 * (b - a), id, points.xy[a:b], points.lines[a:b], metadata, kind, options

    kind = _kind(layout)
    return in_parcels(_items, records())


def _kind(layout: Layout) -> str:
    title = layout.titles[layout.x]
    if names(title, LONGITUDE):
        return "degrees"
    if names(title, "easting"):
        return "map"
    return "napari" if "vertex-index" in layout.titles else "plain"


def _id_column(name: str, layout: Layout) -> int:
    place = place_of(name, layout.titles)
    if place is None or place in (layout.x, layout.y):
        raise InputError(f"--id-field {name} gives no ids: there is no such column beside x and y")
    return place


def _gathered(points: Points, order: np.ndarray) -> Points:
    others = {place: column.reordered(order) for place, column in points.others.items()}
    return Points(points.xy[order], points.lines[order], others)


def _items(
    id: str,
    points: np.ndarray,
    lines: np.ndarray,
    metadata: dict[str, Any],
    kind: str,
    options: ReadOptions,
) -> Iterator[Item]:
    drawn_as = metadata.get("shape-type") if kind == "napari" else None
    if keeps_lines(options) and (drawn_as in _LINES if drawn_as else is_open(points)):
        refuse_stray(points, lines)
        outline = ribbon(points)
    else:
        outline = _drawn_in_napari(as_outline(points), drawn_as)
        refuse_stray(
            np.unwrap(outline, period=360, axis=0) if kind == "degrees" else outline, lines
        )
    if kind == "degrees":
        return placed_items(id, shapely.Polygon(outline), metadata, DEGREES, options)
    placement = Placement(y_sign=options.y_sign("up" if kind == "map" else "down"))
    outline = outline if placement.y_sign > 0 else placement.apply(outline)
    if is_simple(outline) or _follows_pixels(outline):
        return iter([Item(id, outline, Placed(metadata, placement))])
    if len(outline) > 8 and abs(np.sign(np.diff(outline[:, 0])).sum()) == len(outline) - 1:
        raise InputError("its x never turns back, so it is a graph and not an outline")
    items = polygon_items(id, [[outline]], options.objects, {})
    return (item._replace(metadata=Placed(metadata, placement)) for item in items)


def _drawn_in_napari(points: np.ndarray, kind: Any) -> np.ndarray:
    if kind in _LINES:
        raise InputError(f"it is a {kind}, which has no area")
    if kind == "ellipse" and len(points) == 4:  # the corners of its box
        return points.mean(0) + CIRCLE @ (points[[1, 3]] - points[0]) / 2
    return points


def _follows_pixels(outline: np.ndarray) -> bool:
    """A contour through the centres of pixels goes twice along a stalk that is one pixel wide."""
    steps = np.abs(np.diff(outline, axis=0)).max(1)
    return bool(not (outline % 1).any() and np.median(steps) <= 2 and np.ptp(outline) > 8)
