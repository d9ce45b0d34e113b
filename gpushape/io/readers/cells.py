"""The shapes in a table's cell: a picture, a COCO segmentation, an array or a geometry."""

import json
import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any, Literal

import numpy as np

from gpushape.errors import InputError
from gpushape.io.items import Item, Skipped, attempt
from gpushape.io.parsing import arrow, geometries
from gpushape.io.pictures.signatures import is_picture
from gpushape.io.readers.arrays import array_items
from gpushape.io.readers.coco import segmentation_items
from gpushape.io.readers.pictures import file_items
from gpushape.options import ReadOptions

Kind = Literal["picture", "segmentation", "geometry"]

_SHAPE_KEYS = ("segmentation", "mask", "rle", "polygon")
_SHAPES_NAME = re.compile(
    r"(?!.*(box|attention|point|score|_ids?$)).*"
    r"(segment|polygon|annotation|object|mask|outline|contour)",
    re.IGNORECASE,
)
_POLYGON_NAME = re.compile(r"(segmentation|polygon)$", re.IGNORECASE)


def is_bytes(leaf: Any) -> bool:
    """Of a Parquet column that is not nested."""
    return "BYTE_ARRAY" in leaf.physical_type and leaf.logical_type.type in (
        "NONE",
        "GEOMETRY",
        "GEOGRAPHY",
    )


def may_hold_shapes(leaf: Any) -> bool:
    return "BYTE_ARRAY" in leaf.physical_type or "." in leaf.path


def kind_of(value: Any, column: str | None = None) -> Kind | None:
    """Lists of numbers could be anything, so a `column` of them needs a fitting name."""
    named = not column or _SHAPES_NAME.match(column)
    match value:
        case bytes() if is_picture(value):
            return "picture"
        case {"bytes": _, "path": _}:
            return "picture" if not value["bytes"] or is_picture(value["bytes"]) else None
        case {"counts": _, "size": _}:
            return "segmentation"
        case str() if value.startswith("{") and '"counts"' in value:
            return "segmentation"
        case str() if named and value.startswith("[["):
            return "segmentation"
        case [[int() | float(), *_], *_] if named:
            return "segmentation"
        case [int() | float(), *_] if not column or _POLYGON_NAME.search(column):
            return "segmentation" if len(value) >= 6 else None
        case list() if named and geometries.is_ring(value):
            return "segmentation"
        case bytes() | str() | list() if geometries.is_geometry(value):
            fits = named or not isinstance(value, list) or "geom" in str(column).lower()
            return "geometry" if fits and geometries.geometry_of(value) is not None else None
    return None


def holds_records(cell: Any) -> bool:
    """Whether its shapes come under a telling name, whatever the column's own."""
    return bool(_shape_key(cell[0] if isinstance(cell, list) and cell else cell))


def unpacked(cell: Any) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    """What each shape in the cell adds to the row's id, its value, and its own fields."""
    if _shape_key(cell) and _are_columns([*cell.values()]):  # as Hugging Face stores records
        cell = [dict(zip(cell, row, strict=True)) for row in zip(*cell.values(), strict=True)]
    is_several = isinstance(cell, list) and not kind_of(cell)
    for number, value in enumerate(cell if is_several else [cell]):
        fields = {}
        if key := _shape_key(value):
            value, fields = value[key], {k: v for k, v in value.items() if k != key}
        yield f"/{number}" if is_several else "", value, fields


def items(
    id: str, cell: Any, metadata: dict[str, Any], crs: str | None, options: ReadOptions
) -> Iterator[Item | Skipped]:
    found = [*unpacked(cell)] or [("", None, {})]
    for tail, value, fields in found:
        yield from attempt(_items, id + tail, value, metadata | arrow.plain(fields), crs, options)


def _items(
    id: str, value: Any, metadata: dict[str, Any], crs: str | None, options: ReadOptions
) -> Iterator[Item | Skipped]:
    match value:
        case None | [] | b"" | "":
            raise InputError("its cell is empty")
        case {"bytes": None | b""}:
            raise InputError("it only names its picture; index the folder of pictures instead")
        case {"bytes": bytes(content)}:
            return file_items(id, BytesIO(content), options, metadata)
        case bytes() if is_picture(value):
            return file_items(id, BytesIO(value), options, metadata)
        case _ if geometries.is_geometry(value):
            return geometries.cell_items(id, value, metadata, crs, options)
        case _ if geometries.is_ring(value):
            return array_items(id, geometries.points_of(value), options, metadata)
        case str():
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                raise InputError("its segmentation is not valid JSON") from None
        case {"counts": bytes(counts)}:  # as pycocotools gives them
            value = value | {"counts": counts.decode("latin-1")}
        case [[_, *_], *_] if (array := _as_array(value)) is not None:
            return array_items(id, array, options, metadata)
    return segmentation_items(id, value, metadata, metadata, options)


def _as_array(rows: list[Any]) -> np.ndarray | None:
    """Points [P,2] or a mask [H,W]. COCO's polygons are few, or else differ in length."""
    if len({len(row or ()) for row in rows}) > 1 or not (len(rows[0]) == 2 or len(rows) >= 8):
        return None
    array = np.array(rows)
    if array.dtype.kind not in "biuf" or array.ndim != 2:
        raise InputError("its lists hold something other than numbers")
    is_mask = np.mean(array == 0) > 0.1 or not ((array > 0) & (array < array.max())).any()
    return array if array.shape[1] == 2 or is_mask else None


def _shape_key(value: Any) -> str | None:
    return (
        next((key for key in _SHAPE_KEYS if key in value), None)
        if isinstance(value, dict)
        else None
    )


def _are_columns(values: list[Any]) -> bool:
    return all(isinstance(v, list) and len(v) == len(values[0]) for v in values)
