"""COCO panoptic: a JSON file lists each picture's segments, and a PNG paints their ids."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpushape.compute.chunks import chunks
from gpushape.errors import InputError
from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS, explain
from gpushape.io.ids import are_ids, record_ids
from gpushape.io.items import Item, Skipped, attempt
from gpushape.io.parcels import Parcel
from gpushape.io.parsing.json_stream import Record
from gpushape.io.pictures.colours import colours_of
from gpushape.io.pictures.objects import mask_items
from gpushape.options import ReadOptions

Json = dict[str, Any]

_PICTURES_A_PARCEL = 32
_PICTURE_BYTES = 32 << 10  # a guess at the work, since the pictures are not opened here


class _Picture(NamedTuple):
    id: str
    file_name: str
    segments: list[Json]  # their metadata


def recognises(entry: Opened) -> bool:
    array, value, *_ = entry.first_record
    return array == "annotations" and "segments_info" in value


def pictures_stamp(entry: Entry) -> str:
    return ":".join(map(entry.container.folder_stamp, _folders(entry)))


def parcels(entry: Opened, options: ReadOptions) -> Iterator[Parcel]:
    """A segment is named by its image and its id, since COCO uses an id in many images."""
    images, categories, image_ids = {}, {}, []
    walk = entry.json_walks("images", "annotations", "categories")
    for array, value in _objects(walk()):
        if array == "images":
            images[str(value.get("id"))] = value.get("file_name")
        elif array == "categories":
            categories[str(value.get("id"))] = value
        elif array == "annotations":
            image_ids.append(value.get("image_id"))
    ids = list(record_ids(entry.name, image_ids))

    def pictures() -> Iterator[_Picture]:
        annotations = (value for array, value in _objects(walk()) if array == "annotations")
        for id, annotation in zip(ids, annotations, strict=False):
            image_id, listed = annotation.get("image_id"), annotation.get("segments_info")
            shared = {"image": images.get(str(image_id)), "image_id": image_id}
            segments = listed if isinstance(listed, list) else []
            metadata = [_metadata(s, shared, categories) for s in segments if isinstance(s, dict)]
            yield _Picture(id, str(annotation.get("file_name")), metadata)

    if field := options.id_field:
        are_ids((fields.get(field) for picture in pictures() for fields in picture.segments), field)
    for run in chunks(pictures(), _PICTURES_A_PARCEL):
        yield Parcel(
            len(run), len(run) * _PICTURE_BYTES, partial(_read, Entry(*entry), run, options)
        )


def _objects(records: Iterable[Record]) -> Iterator[tuple[str | None, Json]]:
    return ((array, value) for array, value, *_ in records if isinstance(value, dict))


def _metadata(segment: Json, shared: Json, categories: dict[str, Json]) -> Json:
    category = categories.get(str(segment.get("category_id")), {})
    fields = shared | {"category": category.get("name"), "isthing": category.get("isthing")}
    fields |= {name: value for name, value in segment.items() if name not in ("area", "bbox")}
    return {name: value for name, value in fields.items() if value is not None}


def _read(entry: Entry, pictures: list[_Picture], options: ReadOptions) -> Iterator[Item | Skipped]:
    for id, file_name, segments in pictures:
        try:
            painted = _painted(entry, file_name)
        except FILE_FAULTS as error:
            yield Skipped(id, f"its PNG file gives no segments: {explain(error)}")
            continue
        field = options.id_field
        keys = [fields.get(field or "id") for fields in segments]
        ids = record_ids(entry.name, keys, field) if field else record_ids(id, keys, mark="/")
        for own, fields in zip(ids, segments, strict=True):
            yield from attempt(_items, own, painted, fields, options)


def _painted(entry: Entry, file_name: str) -> np.ndarray:
    """The segment of each pixel [H,W]."""
    if not file_name.isprintable() or ".." in re.split(r"[/\\]", file_name):
        raise InputError("its name leads out of the folder of pictures")
    locations = [f"{folder}/{file_name}" for folder in _folders(entry)]
    if (location := next(filter(entry.has_neighbour, locations), None)) is None:
        raise InputError("it is missing; those of a.json belong in a folder a/ beside it")
    with entry.open(location) as file:
        return colours_of(file) @ np.array([1, 1 << 8, 1 << 16], np.int32)


def _folders(entry: Entry) -> list[str]:
    """The PNG files of `annotations/a.json` are in `annotations/a/`, or else in `a/`."""
    beside = re.sub(r"(?i)\.json(\.gz)?$", "", entry.location)
    return [
        *dict.fromkeys([beside, re.sub(r"(?<![^/\\])annotations[/\\](?=[^/\\]*$)", "", beside)])
    ]


def _items(id: str, painted: np.ndarray, fields: Json, options: ReadOptions) -> Iterator[Item]:
    number = re.fullmatch(r"([1-9][0-9]{0,7})(\.0)?", str(fields.get("id")))
    mask = painted == (int(number[1]) if number else -1)
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if not len(rows):
        raise InputError("its picture has no pixel with its id")
    top, left = max(int(rows[0]) - 1, 0), max(int(columns[0]) - 1, 0)
    crop = mask[top : rows[-1] + 2, left : columns[-1] + 2].copy()
    return mask_items(id, crop, (left, top), options.objects, fields)
