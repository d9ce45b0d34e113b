"""COCO instance annotations and bare results lists, with polygons or run lengths.

SA-1B's files are the same, but for their single `image`. An annotation, or its run lengths, may
also stand alone: one in a file, or one a line.
"""

import json
import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np

from gpushape.compute.chunks import chunks
from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, Skipped, as_outline, attempt
from gpushape.io.limits import MAX_RECORD_BYTES, check_limit
from gpushape.io.parcels import PARCEL_BYTES, PARCEL_RECORDS, Parcel
from gpushape.io.parsing import runs
from gpushape.io.parsing.drawn import Size, drawn_items, size_of
from gpushape.io.parsing.json_stream import Record, parsed
from gpushape.io.pictures.objects import run_items
from gpushape.options import ReadOptions

Json = dict[str, Any]

_MAX_IMAGES = 5_000_000
_ARRAYS = ("annotations", "images", "categories")
_FIELDS = ("image_id", "category_id", "iscrowd", "score", "predicted_iou", "stability_score")


def recognises(entry: Opened) -> bool:
    array, value, *_ = entry.first_record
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
    """Images and categories may follow the annotations, so the whole file is surveyed first.

    Workers then get the annotations as text, which costs this process next to nothing.
    """
    context, key = _Context(), options.id_field or "id"
    plans: list[_Plan] = []

    def survey() -> Iterator[Any]:
        annotations = _annotations(entry.json_records(*_ARRAYS), context)
        for run in chunks(annotations, PARCEL_RECORDS, attrgetter("size"), PARCEL_BYTES):
            plans.append(_Plan.of(run))
            yield from [record.value.get(key) for record in run]

    id_key = key if are_ids(keys := survey(), options.id_field) else None
    deque(keys, maxlen=0)
    texts = entry.json_texts(chain.from_iterable(plan.spans.tolist() for plan in plans))
    first = 0
    for spans, size, references in plans:
        own, known = [*islice(texts, len(spans))], context.only(*json.loads(references))
        yield Parcel(len(own), size, partial(_read, entry.name, id_key, first, own, known, options))
        first += len(own)


class _Plan(NamedTuple):
    """The little that a survey keeps of a parcel."""

    spans: np.ndarray  # int64 [n,2]: where each annotation's text starts and stops
    size: int
    references: str  # JSON, to be small: the ids of its images, and those of its categories

    @classmethod
    def of(cls, run: list[Record]) -> Self:
        _, annotations, sizes, starts, stops = zip(*run, strict=True)
        ids = [[*{str(a.get(key)) for a in annotations}] for key in ("image_id", "category_id")]
        return cls(np.column_stack([starts, stops]), sum(sizes), json.dumps(ids))


def _read(
    name: str,
    id_key: str | None,
    first: int,
    texts: list[str],
    context: "_Context",
    options: ReadOptions,
) -> Iterator[Item | Skipped]:
    for number, value in enumerate(map(parsed, texts), first):
        annotation = value if isinstance(value, dict) else {}
        id = f"{name}#{annotation.get(id_key) if id_key else number}"
        shape = annotation if _is_runs(annotation) else annotation.get("segmentation")
        yield from attempt(segmentation_items, id, shape, *context.describe(annotation), options)


@dataclass
class _Context:
    """What annotations refer to."""

    images: dict[str, tuple[Any, Any, Any]] = field(default_factory=dict)  # name, width, height
    categories: dict[str, Any] = field(default_factory=dict)
    only_image_id: Any = None
    has_images: bool = False

    def note(self, record: Record) -> None:
        array, value = record.array, record.value
        if array is None and isinstance(value.get("image"), dict):
            self.only_image_id = value["image"].get("image_id")
            self._add_image(self.only_image_id, value["image"])
        elif array == "images" and isinstance(value, dict):
            self._add_image(value.get("id"), value)
        elif array == "categories" and isinstance(value, dict):
            self.categories[str(value.get("id"))] = value.get("name")
        check_limit(len(self.images) + len(self.categories), _MAX_IMAGES, "images and categories")

    def only(self, images: list[str], categories: list[str]) -> Self:
        """As much as annotations with these ids need."""
        images = [*images, str(self.only_image_id)]
        return replace(
            self,
            images={id: self.images[id] for id in images if id in self.images},
            categories={id: self.categories[id] for id in categories if id in self.categories},
        )

    def describe(self, annotation: Json) -> tuple[Json, Json]:
        """Its picture's size, and its metadata."""
        fields = {key: annotation.get(key) for key in _FIELDS}
        fields["image_id"] = annotation.get("image_id", self.only_image_id)
        fields["image"], width, height = self.images.get(str(fields["image_id"]), (None,) * 3)
        fields["category"] = self.categories.get(str(fields["category_id"]))
        if not self.has_images:  # then it may speak for itself
            own = {key: annotation.get(key) for key in ("category", "label", "file_name")}
            fields |= {key: value for key, value in own.items() if fields.get(key) is None}
            width, height = annotation.get("width"), annotation.get("height")
        return {"width": width, "height": height}, {
            k: v for k, v in fields.items() if v is not None
        }

    def _add_image(self, id: Any, image: Json) -> None:
        self.images[str(id)] = image.get("file_name"), image.get("width"), image.get("height")
        self.has_images = True


def _annotations(records: Iterable[Record], context: _Context) -> Iterator[Record]:
    """The context notes the rest. One that is no object keeps its place, which may be an id."""
    for record in records:
        if record.array in ("annotations", ""):
            yield record if isinstance(record.value, dict) else record._replace(value={})
            continue
        context.note(record)
        if record.array is None and stands_alone(record.value):
            check_limit(record.stop - record.start, MAX_RECORD_BYTES, "bytes in one record")
            yield record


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
