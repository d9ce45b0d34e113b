"""Stores incoming rows, deciding what each means for an id that the index already holds."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpushape.index.results import Summary
from gpushape.index.storage.records import ShapeRecord
from gpushape.index.storage.segment import same_shapes
from gpushape.index.writing.rows import Rows
from gpushape.index.writing.writer import Writer, read_stored


class Outcome(NamedTuple):
    summary: Summary
    met: list[tuple[int, ShapeRecord]]  # each row whose id was stored, and the shape that had it
    refused: list[int]  # the rows whose id is taken


def reconcile(
    writer: Writer, rows: Rows, owners: Sequence[int | None], overwrite: bool = False
) -> Outcome:
    """A stored shape gives way only to the file that owns it, or when `overwrite` is set."""
    first: dict[object, int] = {}
    refused = [row for row, id_ in enumerate(rows.ids) if first.setdefault(id_, row) != row]
    existing = list(writer.catalogue.shapes_called(rows.ids).values())
    places = [first.pop(shape.id) for shape in existing]
    keys = [shape.key for shape in existing]
    alike: Iterable[bool] = ()
    if existing:
        alike = same_shapes(read_stored(writer.store, writer.catalogue, keys), rows.shapes[places])

    summary, replaced = Summary(added=len(first)), {}
    for shape, row, same in zip(existing, places, alike, strict=True):
        if same and shape.metadata == rows.metadata[row]:
            summary.unchanged += 1
        elif overwrite or (shape.source and shape.source == owners[row]):
            replaced[row] = shape
        else:
            refused.append(row)
    summary.replaced = len(replaced)
    writer.drop([shape.key for shape in replaced.values()])
    writer.append(rows, sorted([*first.values(), *replaced]), owners)
    if overwrite:
        writer.catalogue.unstamp_files([s.source for s in replaced.values() if s.source])
    return Outcome(summary, list(zip(places, existing, strict=True)), refused)
