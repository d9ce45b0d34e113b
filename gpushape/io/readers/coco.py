"""COCO instance annotations and bare results lists, with polygons or run lengths."""

import math
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.items import Item, Skipped, as_outline, attempt, reaches_frame, record_ids
from gpushape.io.limits import MAX_PIXELS, MAX_VERTICES, check_limit
from gpushape.io.parsing import runs
from gpushape.io.pictures.objects import each_part
from gpushape.options import ReadOptions

Json = dict[str, Any]

_FIELDS = ("image_id", "category_id", "iscrowd", "score")


def recognises(entry: Opened) -> bool:
    if isinstance(document := entry.json, dict):
        return isinstance(document.get("annotations"), list)
    return isinstance(document, list) and any(
        "segmentation" in record or "image_id" in record for record in _records(document)
    )


def read(entry: Opened, options: ReadOptions) -> Iterator[Item | Skipped]:
    document = {"annotations": entry.json} if isinstance(entry.json, list) else entry.json
    if find_spec("pycocotools") is None:
        raise InputError("COCO files need the `coco` extra: pip install pycocotools")
    images = {str(image.get("id")): image for image in _records(document.get("images"))}
    categories = {str(kind.get("id")): kind for kind in _records(document.get("categories"))}
    annotations = _records(document["annotations"])
    ids = record_ids(entry.name, [annotation.get("id") for annotation in annotations])
    for id, annotation in zip(ids, annotations, strict=True):
        image = images.get(str(annotation.get("image_id")), {})
        category = categories.get(str(annotation.get("category_id")), {})
        fields = {key: annotation.get(key) for key in _FIELDS}
        fields |= {"image": image.get("file_name"), "category": category.get("name")}
        metadata = {key: value for key, value in fields.items() if value is not None}
        yield from attempt(_items, id, annotation.get("segmentation"), image, metadata, options)


def _records(values: Any) -> list[Json]:
    """Keeps the places of records that are not objects, since a place may serve as an id."""
    return [v if isinstance(v, dict) else {} for v in values] if isinstance(values, list) else []


def _items(
    id: str, segmentation: Any, image: Json, metadata: Json, options: ReadOptions
) -> Iterator[Item | Skipped]:
    """An annotation of one part keeps its own id, whatever counts as a shape."""
    item = _item(id, segmentation, image, metadata)
    parts = (
        [*each_part(id, item.shape, metadata)] if item.is_mask and options.objects == "each" else []
    )
    if len(parts) < 2:
        yield item._replace(whole=options.objects not in ("largest", "each"))
        return
    for part in parts:
        yield part._replace(
            offset=(part.offset[0] + item.offset[0], part.offset[1] + item.offset[1])
        )


def _item(id: str, segmentation: Any, image: Json, metadata: Json) -> Item:
    if not segmentation:
        raise InputError("it has no segmentation")
    if isinstance(segmentation, dict):
        mask, offset = runs.decode(segmentation.get("counts"), segmentation.get("size"))
        return Item(id, mask, metadata, offset)
    if not isinstance(segmentation, list):
        raise InputError("its segmentation is neither polygons nor run lengths")

    rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
    whole = [ring for ring in rings if not _is_stub(ring)] or rings[:1]
    outlines = [as_outline(ring) for ring in whole]  # COCO puts pixel corners at whole numbers
    width, height = (
        side if isinstance(side := image.get(key), int | float) and 0 < side < 2**31 else math.inf
        for key in ("width", "height")
    )
    if len(outlines) > 1:
        mask, offset = _unite(outlines, width, height)
        return Item(id, mask, metadata, offset)
    outline = outlines[0] - 0.5
    facts = {"touches_border": reaches_frame(outline, width, height), "pixelated": True}
    return Item(id, outline, metadata, facts=facts)


def _is_stub(ring: Any) -> bool:
    """Fewer than three points, whether listed flat or in pairs."""
    if not isinstance(ring, list):
        return False
    return len(ring) < (3 if ring and isinstance(ring[0], list) else 6)


def _unite(
    rings: list[np.ndarray], width: float, height: float
) -> tuple[np.ndarray, tuple[int, int]]:
    """Fills the rings as COCO does, on a canvas just large enough: the mask and its offset."""
    from pycocotools import mask as coco

    points = np.concatenate(rings)
    corner = np.maximum(np.floor(points.min(0)) - 1, 0)
    end = np.minimum(np.ceil(points.max(0)) + 1, (width, height))
    size = (end - corner).clip(1)[::-1]
    # pycocotools walks every edge in fifths of a pixel, and checks none of its allocations.
    check_limit(size.prod(), MAX_PIXELS, "pixels")
    steps = np.abs(np.diff(points, axis=0, prepend=corner[None])).sum()
    check_limit(steps, 4 * MAX_VERTICES, "pixels of edge")
    rows, columns = size.astype(int).tolist()
    shifted = [(ring - corner).ravel().tolist() for ring in rings]
    united = coco.merge(coco.frPyObjects(shifted, rows, columns))
    mask, (left, top) = runs.decode(united["counts"].decode(), [rows, columns])
    return mask, (left + int(corner[0]), top + int(corner[1]))
