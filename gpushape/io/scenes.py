"""Which shapes lie in one picture, or on one map."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from gpushape.io.placement import placement_of

_IMAGE_FIELDS = ("image_id", "image", "file_name")
_PLANE_FIELDS = ("frame", "layer", "position", "c_position", "z_position", "t_position")
# Records of these files share a plane. In others, such as a stack, each has its own.
_SHARED = re.compile(
    r"(.*\.(?:json|geojson\w*|shp|gpkg|fgb|wkt)(?:\.gz)?#|.*\.parquet#[^/]*/|(?:.*/)?(?=[^/]*\.roi$))",
    re.IGNORECASE | re.DOTALL,
)
# What objects are cut from: a record, a plane of a stack, or a file that holds one picture.
_WHOLE = re.compile(r"(#[^.]*|\.(png|jpe?g|gif|bmp|webp|pgm)|_cp_outlines\.txt)$", re.IGNORECASE)


def drawn_on(id: str | int, source: Hashable, fields: Mapping[str, Any]) -> Hashable:
    """Equal for the annotations of one picture, and None if that is unknown.

    Two files may number their pictures alike, so a picture never spans sources.
    """
    plane = repr([*map(fields.get, _IMAGE_FIELDS + _PLANE_FIELDS)])
    if any(fields.get(name) is not None for name in _IMAGE_FIELDS) or placement_of(fields).crs:
        return source, plane
    if "category_id" in fields and ".txt#" in str(id).lower():  # YOLO
        return source
    shared = _SHARED.match(str(id)) if source else None
    return (shared[0], plane) if shared else None


def picture_numbers(shapes: Iterable[tuple[str | int, Mapping[str, Any]]]) -> np.ndarray:
    """int64 [N], from ids and stored metadata: what each was drawn on or cut from, or -1."""
    numbers: dict[Hashable, int] = {None: -1}
    pictures = (_picture(str(id), fields) for id, fields in shapes)
    return np.fromiter((numbers.setdefault(p, len(numbers) - 1) for p in pictures), np.int64)


def _picture(id: str, fields: Mapping[str, Any]) -> Hashable:
    whole, _, mark = id.rpartition("#")
    if not (whole or fields):
        return None
    if picture := drawn_on(id, whole.partition("#")[0] or "memory", fields):
        return picture
    is_label = mark == str(fields.get("label")) and not whole.endswith((".npz", ".parquet"))
    return whole if whole and (is_label or _WHOLE.search(whole)) else None
