"""What callers hand to an index: shapes or paths, ids, and metadata."""

import json
import operator
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from gpushape.errors import InputError
from gpushape.geometry import Contours
from gpushape.index.storage.records import Id
from gpushape.io import Sources
from gpushape.io.memory import AnyShapes
from gpushape.io.placement import stored_form

Given = AnyShapes | Sources
Ids = Id | Iterable[Id]
Metadata = Sequence[Mapping[str, Any] | None] | Mapping[str, Any]


def are_paths(given: Given) -> bool:
    values = given if isinstance(given, list | tuple) and given else [given]
    return all(isinstance(item, str | os.PathLike) for item in values)


def on_working_device(contours: Contours, device: torch.device) -> Contours:
    """Shapes that are already on a GPU are worked on there."""
    return contours if contours.points.is_cuda else contours.to(device)


def as_id(value: Any) -> Id:
    if isinstance(value, str):
        if "\0" in value or value.encode(errors="replace").decode() != value:
            raise InputError(f"the id {value!r} is not plain text")
        return str(value)
    if isinstance(value.tolist() if hasattr(value, "tolist") else value, bool):
        raise InputError(
            "True and False are not ids; to choose by a mask, pass the ids that it selects, "
            "such as itertools.compress(index.ids(), mask)"
        )
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"an id is a string or an integer, not {value!r}") from None
    if abs(number) >= 2**63:
        raise InputError(f"the id {number} does not fit in 64 bits; give it as a string")
    return number


def as_ids(ids: Ids) -> list[Id]:
    """One id, or any collection of them."""
    plain = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(plain, str | bytes) or not isinstance(plain, Iterable):
        return [as_id(plain)]
    return list(map(as_id, plain))


def typed_ids(text: str) -> list[Id]:
    """What an id that was typed may stand for: that text, or else the integer that it spells."""
    plain = text.encode(errors="backslashreplace").decode()
    return (
        [plain, int(text)]
        if re.fullmatch(r"-?[0-9]{1,19}", text) and abs(int(text)) < 2**63
        else [plain]
    )


def distinct_ids(ids: Ids, count: int) -> list[Id]:
    given = as_ids(ids)
    if len(given) != count:
        raise InputError(f"got {len(given)} ids for {count} shapes")
    if len(set(given)) < count:
        raise InputError(f"the id {Counter(given).most_common(1)[0][0]!r} is given twice")
    return given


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


def metadata_text(fields: Mapping[str, Any] | None) -> str | None:
    if not (stored := stored_form(fields)):
        return None
    try:
        text = _encode(dict(stored))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot store the metadata {fields!r} as JSON: {error}") from error
    if "NaN" in text or "Infinity" in text:  # not JSON, so SQLite could not filter on it
        text = _encode(json.loads(text, parse_constant=lambda _: None))
    return text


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
