"""Shapes on their way into an index: packed, encoded, and paired with ids and metadata."""

import json
import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import torch

from gpushape.errors import InputError
from gpushape.geometry import Contours, pack
from gpushape.index.storage.records import MEASURES, Id
from gpushape.index.storage.segment import Columns
from gpushape.methods import Model

Metadata = Sequence[Mapping[str, Any] | None] | Mapping[str, Any]


@dataclass(frozen=True)
class Rows:
    ids: list[Id]
    metadata: list[str | None]  # JSON objects
    measures: np.ndarray  # float64 [n, len(MEASURES)]
    columns: Columns  # keys are given out when the rows are committed

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def encode(
        cls,
        model: Model,
        contours: Contours,
        ids: list[Id],
        metadata: list[str | None],
    ) -> Self:
        """Works on the contours' device; only the bytes to be stored leave it."""
        outlines = pack(contours)
        measures = torch.stack([getattr(contours, name).double() for name in MEASURES], dim=1)
        perimeter = measures[:, MEASURES.index("perimeter")]
        perimeter.copy_(perimeter.float())  # the later digits vary with the order of summing
        columns = Columns.of(outlines, model.encode(outlines.steps))
        return cls(ids, metadata, measures.detach().cpu().numpy(), columns)

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        return cls(
            list(chain.from_iterable(part.ids for part in parts)),
            list(chain.from_iterable(part.metadata for part in parts)),
            np.concatenate([part.measures for part in parts]),
            Columns.cat([part.columns for part in parts]),
        )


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


def as_ids(ids: Id | Iterable[Id]) -> list[Id]:
    """One id, or any collection of them."""
    plain = ids.tolist() if hasattr(ids, "tolist") else ids
    if isinstance(plain, str | bytes) or not isinstance(plain, Iterable):
        return [as_id(plain)]
    return list(map(as_id, plain))


def distinct_ids(ids: Id | Iterable[Id], count: int) -> list[Id]:
    listed = as_ids(ids)
    if len(listed) != count:
        raise InputError(f"got {len(listed)} ids for {count} shapes")
    if len(set(listed)) < count:
        raise InputError(f"the id {Counter(listed).most_common(1)[0][0]!r} is given twice")
    return listed


def metadata_texts(metadata: Metadata | None, count: int) -> list[str | None]:
    """From a dict for each shape, or from one dict whose values are columns or shared values."""
    if metadata is None:
        return [None] * count
    if isinstance(metadata, Mapping):
        columns = {name: _column(name, value, count) for name, value in metadata.items()}
        metadata = [{name: c[row] for name, c in columns.items()} for row in range(count)]
    if len(metadata) != count:
        raise InputError(f"got metadata for {len(metadata)} shapes, and {count} shapes")
    return list(map(metadata_text, metadata))


def metadata_text(fields: Mapping[str, Any] | None) -> str | None:
    if not isinstance(fields, Mapping | None):
        raise InputError(f"the metadata of a shape is a dict, not {fields!r}")
    if not fields:
        return None
    try:
        text = _encode(dict(fields))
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
