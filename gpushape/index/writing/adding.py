"""Adds shapes that are already in memory, or a batch that was read."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from gpushape.errors import InputError
from gpushape.index.given import Metadata, metadata_rows, metadata_texts, on_working_device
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
    texts = _texts(taken, metadata, keep_own=not isinstance(shapes, Batch))
    contours, summary = taken.contours, Summary(several_objects=taken.several_objects)
    valid = contours.valid.nonzero()[:, 0]
    device = on_working_device(contours[:0], device).device  # each thread has its own "cuda"
    with store.lock(), writer.changing(store) as change:
        given = change.reserve_ids(taken.inputs) if given is None else given
        names = summary.ids = taken.names(given)
        summary.skipped = taken.skipped(given)
        model = store.model(change.catalogue)

        def encoded(run: torch.Tensor) -> Rows:
            chosen = run.tolist()
            columns = [names[row] for row in chosen], [texts[row] for row in chosen]
            return Rows.of(contours[run].to(device), *columns).encoded(model)

        for rows in _one_ahead(encoded, valid.split(writer.SEGMENT_ROWS) if len(valid) else ()):
            outcome = reconcile(change, rows, [None] * len(rows.ids), overwrite)
            if outcome.refused:
                raise InputError(
                    "the index holds another shape or other metadata under the id "
                    f"{rows.ids[outcome.refused[0]]!r}; remove it first, or use replace()"
                )
            summary += outcome.summary
    return summary


def _one_ahead(
    encoded: Callable[[torch.Tensor], Rows], runs: Sequence[torch.Tensor]
) -> Iterator[Rows]:
    """Another thread encodes the next run while the caller stores one.

    The first is encoded here, which waits for whatever the caller's CUDA stream had yet to do.
    """
    if not runs:
        return
    rows = encoded(runs[0])
    with ThreadPoolExecutor(1) as encoder:
        for run in runs[1:]:
            following = encoder.submit(encoded, run)
            yield rows
            rows = following.result()
    yield rows


def _texts(taken: Taken, metadata: Metadata | None, keep_own: bool) -> list[str | None]:
    """Each row's metadata. A map's placement stays, whatever the caller gives."""
    if metadata is None:
        return metadata_texts(taken.metadata) if taken.metadata else [None] * len(taken.contours)
    given = taken.per_row(metadata_rows(metadata, taken.inputs))
    rows = []
    for own, added in zip(taken.fields(), given, strict=True):
        fields = {**(own if keep_own else {}), **(added or {})}
        rows.append(Placed(fields, own.placement) if isinstance(own, Placed) else fields)
    return metadata_texts(rows)
