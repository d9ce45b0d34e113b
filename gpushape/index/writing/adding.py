"""Adds shapes that are already in memory: masks, outlines, contours or a batch that was read."""

from collections.abc import Iterable
from typing import Any

import torch

from gpushape.errors import InputError
from gpushape.geometry import as_contours
from gpushape.index.results import Summary
from gpushape.index.searching.queries import NO_SHAPE, on_working_device
from gpushape.index.storage.records import Id
from gpushape.index.storage.store import Store
from gpushape.index.writing import writer
from gpushape.index.writing.reconcile import reconcile
from gpushape.index.writing.rows import Metadata, Rows, distinct_ids, metadata_texts
from gpushape.io import Batch, Skipped
from gpushape.methods import Model


def add_shapes(
    store: Store,
    model: Model,
    device: torch.device,
    shapes: Any,
    ids: Id | Iterable[Id] | None,
    metadata: Metadata | None,
    overwrite: bool,
) -> Summary:
    """All or nothing: the shapes go in with one transaction."""
    summary = Summary()
    if isinstance(shapes, Batch):
        ids = shapes.ids if ids is None else ids
        metadata = shapes.metadata if metadata is None else metadata
        summary.skipped += shapes.skipped
        shapes = shapes.contours
    contours = as_contours(shapes)
    given = None if ids is None else distinct_ids(ids, len(contours))
    texts = metadata_texts(metadata, len(contours))
    valid, invalid = (flags.nonzero()[:, 0] for flags in (contours.valid, ~contours.valid))
    with store.lock(), writer.changing(store) as change:
        names = summary.ids = change.reserve_ids(len(contours)) if given is None else given
        summary.skipped += [Skipped(names[row], NO_SHAPE) for row in invalid.tolist()]
        summary.several_objects = int((contours.parts[valid] > 1).sum())
        for run in valid.split(writer.SEGMENT_ROWS) if len(valid) else ():
            chosen = run.tolist()
            rows = Rows.encode(
                model,
                on_working_device(contours[run], device),
                [names[row] for row in chosen],
                [texts[row] for row in chosen],
            )
            outcome = reconcile(change, rows, [None] * len(rows), overwrite)
            if outcome.refused:
                raise InputError(
                    "the index holds another shape or other metadata under the id "
                    f"{rows.ids[outcome.refused[0]]!r}; use replace() to overwrite it"
                )
            summary += outcome.summary
    return summary
