"""The labels of stored shapes, of which some may have none."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.index.ids import as_ids
from gpushape.index.storage.gallery import Allowed
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io.labels import choose_labels, find_labels
from gpushape.methods.labels import is_missing

# What `find_labels` takes, or each labelled shape's id and label.
LabelSource = str | Path | Mapping[Any, Hashable]

_SURVEYED = 1 << 15  # shapes from which "auto" chooses


class StoredLabels(NamedTuple):
    keys: np.ndarray  # int64 [N], ascending
    classes: np.ndarray  # int64 [N]: places in `names`, or -1 for no label
    names: list[Hashable]  # a field's numbers stay numbers
    how: str  # "auto" is replaced by what it chose


def stored_labels(
    snapshot: Snapshot, how: LabelSource = "auto", allowed: Allowed = None
) -> StoredLabels:
    """Raises InputError if no allowed shape has a label."""
    catalogue, keys = snapshot.catalogue, snapshot.gallery.keys(allowed)
    if not len(keys):
        raise InputError("there is no shape to take labels from")
    if isinstance(how, Mapping):
        given = dict(zip(catalogue.keys(as_ids(list(how))).tolist(), how.values(), strict=True))
        return _numbered(keys, list(map(given.get, keys.tolist())), "the given labels")
    if not isinstance(how, str | Path):
        raise InputError(
            f"labels cannot be a {type(how).__name__}; give a field's name, a rule, a CSV file, "
            "or dict(zip(index.ids(), labels))"
        )
    if how == "auto":
        some = catalogue.shapes(keys if len(keys) <= _SURVEYED else _sample(keys))
        how = choose_labels([shape.id for shape in some], [shape.fields() for shape in some])
    field = dict(catalogue.own_field(name := str(how)))
    records = [{name: field[key]} if key in field else {} for key in keys.tolist()]
    texts = find_labels(catalogue.ids(keys), how, records, partial=True)
    numbers = {str(value): value for value in field.values() if isinstance(value, int | float)}
    return _numbered(keys, [numbers.get(text, text) for text in texts], name)


def _sample(keys: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).choice(keys, _SURVEYED, replace=False)


def _numbered(keys: np.ndarray, labels: list[Any], how: str) -> StoredLabels:
    plain = (label.item() if hasattr(label, "item") else label for label in labels)
    places: dict[Hashable, int] = {}
    classes = [-1 if is_missing(x) else places.setdefault(x, len(places)) for x in plain]
    if not places:
        raise InputError(f"no shape has a label from {how}")
    return StoredLabels(keys, np.array(classes, np.int64), list(places), how)
