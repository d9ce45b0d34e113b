"""LabelMe: the shapes drawn on one picture. Those with one label and one `group_id` are one."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.ids import record_ids
from gpushape.io.items import Item, Skipped, as_outline, attempt
from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.parsing.drawn import Size, drawn_items, size_of
from gpushape.io.parsing.figures import ellipse, rectangle
from gpushape.io.parsing.lines import keeps_lines, ribbon
from gpushape.io.pictures.colours import colours_of
from gpushape.io.pictures.objects import mask_items
from gpushape.options import ReadOptions

Json = dict[str, Any]

_FIELDS = ("label", "group_id", "shape_type", "description", "score")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")


def recognises(entry: Opened) -> bool:
    array, value, *_ = entry.first_record
    return (
        "points" in value
        if array == "shapes"
        else value.get("shapes") == [] and "imagePath" in value
    )


def read(entry: Opened, options: ReadOptions) -> Iterator[Item | Skipped]:
    document = entry.json
    size = size_of(document.get("imageWidth"), document.get("imageHeight"))
    groups: dict[Any, list[tuple[int, Json]]] = defaultdict(list)
    shapes = document["shapes"] if isinstance(document["shapes"], list) else []
    for number, shape in enumerate(shape if isinstance(shape, dict) else {} for shape in shapes):
        alone = shape.get("group_id") is None or shape.get("shape_type") in _WITHOUT_AREA
        key = number if alone else repr((shape.get("label"), shape["group_id"]))
        groups[key].append((number, shape))

    numbers = [group[0][0] for group in groups.values()]
    metadata = [_metadata(group[0][1], document) for group in groups.values()]
    keys = [fields.get(options.id_field) for fields in metadata] if options.id_field else numbers
    ids = record_ids(entry.name, keys, options.id_field)
    for id, group, fields in zip(ids, groups.values(), metadata, strict=True):
        yield from attempt(_items, id, [shape for _, shape in group], size, fields, options)


def _metadata(shape: Json, document: Json) -> Json:
    fields = {name: shape.get(name) for name in _FIELDS}
    fields |= {"category": shape.get("label"), "image": document.get("imagePath")}
    for extra in (shape.get("flags"), shape.get("attributes")):
        fields = (extra if isinstance(extra, dict) else {}) | fields
    return {name: value for name, value in fields.items() if value not in (None, "")}


def _items(
    id: str, shapes: list[Json], size: Size, metadata: Json, options: ReadOptions
) -> Iterator[Item]:
    if metadata.get("label") == "__ignore__":
        raise InputError("it marks pixels to ignore")
    rings = [_ring(shape, options) for shape in shapes if shape.get("shape_type") != "mask"]
    masks = [_mask(shape) for shape in shapes if shape.get("shape_type") == "mask"]
    if not masks:
        return drawn_items(id, rings, size, options.objects, metadata)
    return mask_items(id, *_painted(masks, rings, size), options.objects, metadata)


def _mask(shape: Json) -> tuple[Image.Image, np.ndarray]:
    """A PNG of its bounding box, and that box's first corner."""
    try:
        content = base64.b64decode(shape.get("mask"))  # type: ignore[arg-type]
        corner = as_outline(shape["points"] * 2)[0].clip(-MAX_PIXELS, MAX_PIXELS).astype(int)
    except (KeyError, TypeError, ValueError):
        raise InputError("its mask is damaged") from None
    return Image.fromarray(colours_of(BytesIO(content)).any(2)), corner


def _painted(
    masks: list[tuple[Image.Image, np.ndarray]], rings: list[np.ndarray], size: Size
) -> tuple[np.ndarray, tuple[int, int]]:
    """All on one canvas, which has a margin wherever the picture leaves room: it and its offset."""
    points = np.concatenate([*rings, *([corner, corner + mask.size] for mask, corner in masks)])
    start = (np.floor(points.min(0)) - 1).clip(0)
    extent = (np.minimum(np.ceil(points.max(0)) + 2, size) - start).clip(1)
    check_limit(max(extent.prod(), np.abs(points).max()), MAX_PIXELS, "pixels")
    canvas = Image.new("L", tuple(extent.astype(int).tolist()))
    for mask, corner in masks:
        canvas.paste(1, tuple((corner - start).astype(int).tolist()), mask)
    for ring in rings:
        ImageDraw.Draw(canvas).polygon((ring - start).ravel().tolist(), 1)
    return np.asarray(canvas) > 0, (int(start[0]), int(start[1]))


def _ring(shape: Json, options: ReadOptions) -> np.ndarray:
    kind, points = shape.get("shape_type") or "polygon", shape.get("points")
    if kind in ("line", "linestrip") and keeps_lines(options):
        return ribbon(points)
    if kind in _WITHOUT_AREA:
        raise InputError(f"it is a {kind}, which has no area")
    if kind in ("rectangle", "circle") and isinstance(points, list) and len(points) == 2:
        first, second = as_outline(points * 2)[:2]
        if kind == "rectangle":
            return rectangle(first, second)
        radius = math.dist(first, second)
        return ellipse(first - radius, first + radius)
    if kind not in ("polygon", "rectangle", "oriented_rectangle", "rotation", "quadrilateral"):
        raise InputError(f"it is of the unknown type {str(kind)[:40]!r}")
    return as_outline(points)
