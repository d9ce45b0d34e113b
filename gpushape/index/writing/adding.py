"""Adds shapes that are already in memory, or a batch that was read."""

from typing import Any

import torch

from gpushape.errors import InputError
from gpushape.index.given import Metadata, metadata_rows, metadata_text, on_working_device
from gpushape.index.ids import Ids, as_ids, distinct_ids
from gpushape.index.results import Summary
from gpushape.index.storage.store import Store
from gpushape.index.writing import writer
from gpushape.index.writing.reconcile import reconcile
from gpushape.index.writing.rows import Rows
from gpushape.io import Batch
from gpushape.io.memory import AnyShapes, Taken, take
from gpushape.io.placement import Placed
from gpushape.options import ReadOptions


def add_shapes(
    store: Store,
    device: torch.device,
    shapes: AnyShapes,
    ids: Ids | None,
    metadata: Metadata | None,
    options: ReadOptions,
    overwrite: bool,
) -> Summary:
    """All or nothing: the shapes go in with one transaction."""
    taken = take(shapes, options).one_each() if overwrite else take(shapes, options)
    ids = taken.ids if ids is None else as_ids(ids)
    if taken.split and ids is not None and len(ids) != taken.inputs:
        raise InputError(
            "give one id for each label image, to which its labels are added; "
            "to choose each shape's, add gpushape.as_batch(labels)"
        )
    given = None if ids is None else distinct_ids(ids, taken.inputs)
    texts = list(
        map(metadata_text, _fields(taken, metadata, keep_own=not isinstance(shapes, Batch)))
    )
    contours, summary = taken.contours, Summary(several_objects=taken.several_objects)
    valid = contours.valid.nonzero()[:, 0]
    with store.lock(), writer.changing(store) as change:
        given = change.reserve_ids(taken.inputs) if given is None else given
        names = summary.ids = taken.names(given)
        summary.skipped = taken.skipped(given)
        model = store.model(change.catalogue)
        for run in valid.split(writer.SEGMENT_ROWS) if len(valid) else ():
            chosen = run.tolist()
            rows = Rows.of(
                on_working_device(contours[run], device),
                [names[row] for row in chosen],
                [texts[row] for row in chosen],
            ).encoded(model)
            outcome = reconcile(change, rows, [None] * len(chosen), overwrite)
            if outcome.refused:
                raise InputError(
                    "the index holds another shape or other metadata under the id "
                    f"{rows.ids[outcome.refused[0]]!r}; remove it first, or use replace()"
                )
            summary += outcome.summary
    return summary


def _fields(taken: Taken, metadata: Metadata | None, keep_own: bool) -> list[dict[str, Any]]:
    """Each row's metadata. A map's placement stays, whatever the caller gives."""
    if metadata is None:
        return taken.fields()
    rows = []
    for own, given in zip(
        taken.fields(), taken.per_row(metadata_rows(metadata, taken.inputs)), strict=True
    ):
        fields = {**(own if keep_own else {}), **(given or {})}
        rows.append(Placed(fields, own.placement) if isinstance(own, Placed) else fields)
    return rows
