"""Reads entries and traces their shapes, in the calling process."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import torch

from gpushape.geometry import Contours, resample, trace
from gpushape.io.items import Entry, Item, Skipped
from gpushape.io.options import ReadOptions
from gpushape.io.reading import read_all

# Items wait to be traced together, but not until they leave the cache or age into the garbage
# collector's oldest generation.
_TRACE_BYTES = 3 << 20
_TRACE_ITEMS = 256


@dataclass
class Batch:
    """The shapes of some whole entries. `ids`, `contours`, `metadata` and `origin` share rows."""

    ids: list[str]
    contours: Contours  # on the CPU, all valid, in float64 source coordinates
    metadata: list[dict[str, Any]]
    entries: list[Entry] = field(default_factory=list)
    origin: list[int] = field(default_factory=list)  # for each row, which of `entries`
    skipped: list[Skipped] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def cat(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        # Joined by NumPy, since torch's threads would spin on the cores that workers are using.
        parts = [_columns(batch.contours) for batch in batches] or [_columns(resample([]))]
        whole = cls([], _from_columns(_joined(parts)), [])
        for batch in batches:
            whole.origin += [len(whole.entries) + place for place in batch.origin]
            whole.ids += batch.ids
            whole.metadata += batch.metadata
            whole.entries += batch.entries
            whole.skipped += batch.skipped
        return whole

    # Between processes, each tensor would cost a shared-memory file; an array costs a copy.
    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "contours": _columns(self.contours)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, contours=_from_columns(state["contours"]))


def read_batch(entries: Iterable[Entry | Skipped], options: ReadOptions) -> Batch:
    return collate(read_all(entries, options))


def collate(findings: Iterable[Item | Skipped]) -> Batch:
    """Traces items into a batch. It serves as a DataLoader's `collate_fn` for `ShapeDataset`."""
    entries: list[Entry] = []
    skipped: list[Skipped] = []
    traced: list[Batch] = []
    waiting: list[tuple[int, Item]] = []
    size = 0
    for found in findings:
        if found.entry and not (entries and entries[-1] is found.entry):
            entries.append(found.entry)
        if isinstance(found, Skipped):
            skipped.append(found)
            continue
        waiting.append((len(entries) - 1, found))
        size += found.shape.nbytes
        if size >= _TRACE_BYTES or len(waiting) == _TRACE_ITEMS:
            traced.append(_trace_waiting(waiting))
            waiting, size = [], 0
    if waiting:
        traced.append(_trace_waiting(waiting))
    batch = Batch.cat(traced)
    batch.entries, batch.skipped = entries, skipped + batch.skipped
    return batch


def _trace_waiting(waiting: list[tuple[int, Item]]) -> Batch:
    contours = trace_items([item for _, item in waiting])
    batch = Batch([], contours if contours.valid.all() else contours[contours.valid], [])
    for (place, item), valid in zip(waiting, contours.valid.tolist(), strict=True):
        if valid:
            batch.ids.append(item.id)
            batch.metadata.append(item.metadata)
            batch.origin.append(place)
        else:
            reason = "the mask is empty" if item.is_mask else "its outline has zero area"
            batch.skipped.append(Skipped(item.id, reason, item.entry))
    return batch


def trace_items(items: Sequence[Item]) -> Contours:
    """One row an item, in float64 and in the coordinates of its source."""
    masks = [row for row, item in enumerate(items) if item.is_mask]
    outlines = [row for row, item in enumerate(items) if not item.is_mask]
    groups = [
        _columns(convert([items[row].shape for row in rows]))
        for convert, rows in ((trace, masks), (resample, outlines))
        if rows
    ]
    columns = groups[0]
    if len(groups) == 2:
        order = np.argsort(masks + outlines)
        columns = {name: values[order] for name, values in _joined(groups).items()}
    points = columns["points"].view(np.complex128)  # [B,n,1]; NumPy is slow along an axis of two
    points += np.array([complex(*item.offset) for item in items])[:, None, None]
    for row, item in enumerate(items):
        for name, value in item.facts.items():
            columns[name][row] = value
    return _from_columns(columns)


def _columns(contours: Contours) -> dict[str, np.ndarray]:
    return {column.name: getattr(contours, column.name).numpy() for column in fields(contours)}


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _from_columns(columns: dict[str, np.ndarray]) -> Contours:
    return Contours(**{name: torch.from_numpy(values) for name, values in columns.items()})
