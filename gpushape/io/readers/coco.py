"""COCO instance annotations and bare results lists, with polygons or run lengths.

SA-1B's files are the same, but for their single `image`. An annotation, or its run lengths, may
also stand alone: one in a file, or one a line.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, as_outline
from gpushape.io.limits import check_limit
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.io.parsing import runs
from gpushape.io.parsing.drawn import Size, drawn_items, size_of
from gpushape.io.parsing.json_stream import Record
from gpushape.io.pictures.objects import run_items
from gpushape.options import ReadOptions

Json = dict[str, Any]

_MAX_IMAGES = 5_000_000
_ARRAYS = ("annotations", "images", "categories")
_FIELDS = ("image_id", "category_id", "iscrowd", "score", "predicted_iou", "stability_score")


def recognises(entry: Opened) -> bool:
    array, value, _ = entry.first_record
    if array is None:
        return isinstance(value.get("annotations"), list) or stands_alone(value)
    is_result = bool({"segmentation", "image_id"} & {*value}) or _is_runs(value)
    return array == "annotations" or (not array and is_result)


def stands_alone(value: Json) -> bool:
    """Whether an object at the top of a file is itself an annotation."""
    match value.get("segmentation", value):
        case [[int() | float(), *_], *_]:
            return "annotations" not in value
        case found:
            return _is_runs(found) and "annotations" not in value


def _is_runs(value: Any) -> bool:
    return isinstance(value, dict) and "counts" in value and isinstance(value.get("size"), list)


def parcels(entry: Opened, options: ReadOptions) -> Iterator[Parcel]:
    """Images and categories may follow the annotations, so a large file is walked twice."""
    walk = entry.json_walks(*_ARRAYS)
    context, key = _Context(), options.id_field or "id"
    survey = _annotations(map(context.note, walk()))
    has_ids = are_ids((annotation.get(key) for annotation, _ in survey), options.id_field)
    deque(survey, maxlen=0)

    def records() -> Iterator[tuple[Any, ...]]:
        annotations = _annotations(walk())
        for number, (annotation, size) in enumerate(annotations):
            id = f"{entry.name}#{annotation.get(key) if has_ids else number}"
            shape = annotation if _is_runs(annotation) else annotation.get("segmentation")
            yield size, id, shape, *context.describe(annotation), options

    return in_parcels(segmentation_items, records())


class _Context:
    """What annotations refer to."""

    def __init__(self) -> None:
        self._images: dict[str, tuple[Any, Any, Any]] = {}  # name, width, height
        self._categories: dict[str, Any] = {}
        self._only_image: Json = {}

    def note(self, record: Record) -> Record:
        array, value, _ = record
        if array is None and isinstance(value.get("image"), dict):
            self._only_image = value["image"]
            self._add_image(self._only_image.get("image_id"), self._only_image)
        elif array == "images" and isinstance(value, dict):
            self._add_image(value.get("id"), value)
        elif array == "categories" and isinstance(value, dict):
            self._categories[str(value.get("id"))] = value.get("name")
        check_limit(len(self._images) + len(self._categories), _MAX_IMAGES, "images and categories")
        return record

    def describe(self, annotation: Json) -> tuple[Json, Json]:
        """Its picture's size, and its metadata."""
        fields = {key: annotation.get(key) for key in _FIELDS}
        fields["image_id"] = annotation.get("image_id", self._only_image.get("image_id"))
        fields["image"], width, height = self._images.get(str(fields["image_id"]), (None,) * 3)
        fields["category"] = self._categories.get(str(fields["category_id"]))
        if not self._images:  # then it may speak for itself
            own = {key: annotation.get(key) for key in ("category", "label", "file_name")}
            fields |= {key: value for key, value in own.items() if fields.get(key) is None}
            width, height = annotation.get("width"), annotation.get("height")
        return {"width": width, "height": height}, {
            k: v for k, v in fields.items() if v is not None
        }

    def _add_image(self, id: Any, image: Json) -> None:
        self._images[str(id)] = image.get("file_name"), image.get("width"), image.get("height")


def _annotations(records: Iterable[Record]) -> Iterator[tuple[Json, int]]:
    """Keeps the places of those that are not objects, since a place may serve as an id."""
    for array, value, size in records:
        if array in ("annotations", "") or (array is None and stands_alone(value)):
            yield value if isinstance(value, dict) else {}, size


def segmentation_items(
    id: str, segmentation: Any, image: Json, metadata: Json, options: ReadOptions
) -> Iterator[Item]:
    """Polygons or run lengths. `image` may give the picture's `width` and `height`."""
    if not segmentation:
        raise InputError("it has no segmentation")
    if isinstance(segmentation, dict):
        found = runs.parse(segmentation.get("counts"), segmentation.get("size"))
        return run_items(id, found, (0, 0), options.objects, metadata)
    if not isinstance(segmentation, list):
        raise InputError("its segmentation is neither polygons nor run lengths")

    rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
    whole = [ring for ring in rings if not _is_stub(ring)] or rings[:1]
    size = size_of(image.get("width"), image.get("height"))
    return drawn_items(id, _in_pixels(whole, size), size, options.objects, metadata)


def _in_pixels(rings: list[Any], size: Size) -> list[np.ndarray]:
    """Polygons that lie within the first pixel are given as shares of the picture's sides."""
    outlines = [*map(as_outline, rings)]
    if outlines[0][0, 0] > 1 or not all(o.max() <= 1 and (o % 1).any() for o in outlines):
        return outlines
    if math.inf in size:
        raise InputError("its coordinates run from 0 to 1, and no width and height scale them")
    return [outline * size for outline in outlines]


def _is_stub(ring: Any) -> bool:
    """Fewer than three points, whether listed flat or in pairs."""
    if not isinstance(ring, list):
        return False
    return len(ring) < (3 if ring and isinstance(ring[0], list) else 6)
