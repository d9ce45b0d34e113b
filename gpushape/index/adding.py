"""Adds shapes that are already in memory: masks, outlines or contours."""

from collections.abc import Iterable
from typing import Any

import torch

from gpushape.geometry import as_contours
from gpushape.index.catalogue import Id
from gpushape.index.queries import NO_SHAPE, on_working_device
from gpushape.index.results import Skip, Summary
from gpushape.index.rows import Metadata, Rows, distinct_ids, metadata_texts
from gpushape.index.store import Store
from gpushape.index.writer import SEGMENT_ROWS, writing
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
    contours = as_contours(shapes)
    given = None if ids is None else distinct_ids(ids, len(contours))
    texts = metadata_texts(metadata, len(contours))
    valid = contours.valid.nonzero()[:, 0]
    with writing(store) as writer, writer.change():
        names = writer.reserve_ids(len(contours)) if given is None else given
        invalid = (~contours.valid).nonzero()[:, 0].tolist()
        summary = Summary(skipped=[Skip(names[row], NO_SHAPE) for row in invalid], ids=names)
        summary.several_objects = int((contours.parts[valid] > 1).sum())
        for run in valid.split(SEGMENT_ROWS) if len(valid) else ():
            rows = run.tolist()
            encoded = Rows.encode(
                model,
                on_working_device(contours[run], device),
                [names[row] for row in rows],
                [texts[row] for row in rows],
                [None] * len(rows),
            )
            summary += writer.add(encoded, overwrite)
    return summary
