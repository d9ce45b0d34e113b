"""What callers hand to an index: shapes or paths, ids, and metadata."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from gpushape.compute.chunks import chunks
from gpushape.errors import InputError
from gpushape.geometry import Contours
from gpushape.io import Sources
from gpushape.io.memory import AnyShapes
from gpushape.io.placement import stored_form

Given = AnyShapes | Sources
Metadata = Sequence[Mapping[str, Any] | None] | Mapping[str, Any]

_ROWS_AT_ONCE = 256


def are_paths(given: Given) -> bool:
    values = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(item, str | os.PathLike) for item in values)


def on_working_device(contours: Contours, device: torch.device) -> Contours:
    """Shapes that are already on a GPU are worked on there."""
    return contours if contours.points.is_cuda else contours.to(device)


def metadata_rows(metadata: Metadata, count: int) -> Sequence[Mapping[str, Any] | None]:
    """From a dict for each shape, or from one dict whose values are columns or shared values."""
    if isinstance(metadata, Mapping):
        columns = {name: _column(name, value, count) for name, value in metadata.items()}
        return [{name: c[row] for name, c in columns.items()} for row in range(count)]
    if len(metadata) != count:
        raise InputError(f"got metadata for {len(metadata)} shapes, and {count} shapes")
    for fields in metadata:
        if not isinstance(fields, Mapping | None):
            raise InputError(f"the metadata of a shape is a dict, not {fields!r}")
    return metadata


def metadata_texts(rows: Sequence[Mapping[str, Any] | None]) -> list[str | None]:
    texts: list[str | None] = []
    for run in chunks(rows, _ROWS_AT_ONCE):
        texts += _encoded_together(run) or map(_metadata_text, run)
    return texts


def _encoded_together(rows: Sequence[Mapping[str, Any] | None]) -> list[str | None]:
    """Several times quicker. It gives nothing if a row needs care, or if the cuts are ambiguous."""
    try:
        text = _encode([{**(stored_form(fields) or {})} for fields in rows])
    except (TypeError, ValueError):
        return []
    insides = text[2:-2].split("},{")
    if len(insides) != len(rows) or _is_lax(text):
        return []
    return [f"{{{inside}}}" if inside else None for inside in insides]


def _metadata_text(fields: Mapping[str, Any] | None) -> str | None:
    if not (stored := stored_form(fields)):
        return None
    try:
        text = _encode(dict(stored))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot store the metadata {fields!r} as JSON: {error}") from error
    return _encode(json.loads(text, parse_constant=lambda _: None)) if _is_lax(text) else text


def _is_lax(text: str) -> bool:
    """Whether it may hold numbers that are not JSON, on which SQLite could not filter."""
    return "NaN" in text or "Infinity" in text


def _column(name: str, value: Any, count: int) -> Sequence[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple | range):
        return [value] * count
    if len(value) != count:
        raise InputError(f"the metadata field {name!r} has {len(value)} values for {count} shapes")
    return value


def _jsonable(value: Any) -> Any:
    for convert in ("tolist", "isoformat", "__fspath__"):  # tensors and arrays, dates, paths
        if hasattr(value, convert):
            return getattr(value, convert)()
    raise TypeError(f"it holds a {type(value).__name__}")


_encode = json.JSONEncoder(separators=(",", ":"), default=_jsonable).encode
