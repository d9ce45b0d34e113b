"""Adds shapes that are already in memory: masks, outlines, contours or a batch that was read."""

import torch

from gpushape.errors import InputError
from gpushape.geometry import ShapesLike, as_contours
from gpushape.index.given import (
    Ids,
    Metadata,
    distinct_ids,
    empty_ones,
    metadata_texts,
    on_working_device,
)
from gpushape.index.results import Summary
from gpushape.index.storage.store import Store
from gpushape.index.writing import writer
from gpushape.index.writing.reconcile import reconcile
from gpushape.index.writing.rows import Rows
from gpushape.io import Batch


def add_shapes(
    store: Store,
    device: torch.device,
    shapes: ShapesLike | Batch,
    ids: Ids | None,
    metadata: Metadata | None,
    overwrite: bool,
) -> Summary:
    """All or nothing: the shapes go in with one transaction."""
    summary = Summary()
    if isinstance(shapes, Batch):
        ids = shapes.ids if ids is None else ids
        metadata = shapes.metadata if metadata is None else metadata
        summary = Summary(several_objects=shapes.several_objects, skipped=[*shapes.skipped])
        shapes = shapes.contours
    contours = as_contours(shapes)
    given = None if ids is None else distinct_ids(ids, len(contours))
    texts = metadata_texts(metadata, len(contours))
    valid = contours.valid.nonzero()[:, 0]
    with store.lock(), writer.changing(store) as change:
        names = summary.ids = change.reserve_ids(len(contours)) if given is None else given
        summary.skipped += empty_ones(contours, names)
        model = store.model(change.catalogue)
        for run in valid.split(writer.SEGMENT_ROWS) if len(valid) else ():
            chosen = run.tolist()
            rows = Rows.encode(
                model,
                on_working_device(contours[run], device),
                [names[row] for row in chosen],
                [texts[row] for row in chosen],
            )
            outcome = reconcile(change, rows, [None] * len(chosen), overwrite)
            if outcome.refused:
                raise InputError(
                    "the index holds another shape or other metadata under the id "
                    f"{rows.ids[outcome.refused[0]]!r}; use replace() to overwrite it"
                )
            summary += outcome.summary
    return summary
