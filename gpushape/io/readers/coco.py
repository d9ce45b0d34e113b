"""COCO instance annotations and bare results lists, with polygons or run lengths."""

from collections.abc import Iterator
from typing import Any

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.items import Item, Skipped, as_outline, attempt, record_ids
from gpushape.io.parsing import runs
from gpushape.io.parsing.drawn import drawn_items, size_of
from gpushape.io.pictures.objects import mask_items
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
        yield from attempt(
            segmentation_items, id, annotation.get("segmentation"), image, metadata, options
        )


def _records(values: Any) -> list[Json]:
    """Keeps the places of records that are not objects, since a place may serve as an id."""
    return [v if isinstance(v, dict) else {} for v in values] if isinstance(values, list) else []


def segmentation_items(
    id: str, segmentation: Any, image: Json, metadata: Json, options: ReadOptions
) -> Iterator[Item]:
    """Polygons or run lengths. `image` may give the picture's `width` and `height`."""
    if not segmentation:
        raise InputError("it has no segmentation")
    if isinstance(segmentation, dict):
        mask, offset = runs.decode(segmentation.get("counts"), segmentation.get("size"))
        return mask_items(id, mask, offset, options.objects, metadata)
    if not isinstance(segmentation, list):
        raise InputError("its segmentation is neither polygons nor run lengths")

    rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
    whole = [ring for ring in rings if not _is_stub(ring)] or rings[:1]
    size = size_of(image.get("width"), image.get("height"))
    return drawn_items(id, [*map(as_outline, whole)], size, options.objects, metadata)


def _is_stub(ring: Any) -> bool:
    """Fewer than three points, whether listed flat or in pairs."""
    if not isinstance(ring, list):
        return False
    return len(ring) < (3 if ring and isinstance(ring[0], list) else 6)
