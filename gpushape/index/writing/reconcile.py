"""Stores incoming rows, deciding what each means for an id that the index already holds."""

import json
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpushape.geometry import Shapes
from gpushape.index.results import Summary
from gpushape.index.storage.records import ShapeRecord
from gpushape.index.storage.shapes import in_format, same_outlines
from gpushape.index.writing.rows import Rows
from gpushape.index.writing.writer import Writer, read_stored
from gpushape.io.placement import PLACEMENT

OUTER_ONLY = (
    "This index has format 1, which keeps and compares outer outlines only; "
    "`gpushape upgrade` makes it see holes and parts."
)
_ROUNDING = 4  # lattice units by which devices may differ on a ring's points


class Outcome(NamedTuple):
    summary: Summary
    met: list[tuple[int, ShapeRecord]]  # each row whose id was stored, and the shape that had it
    refused: list[int]  # the rows whose id is taken


def reconcile(
    writer: Writer, rows: Rows, owners: Sequence[int | None], overwrite: bool = False
) -> Outcome:
    """A stored shape gives way only to the file that owns it, or when `overwrite` is set."""
    if (format := writer.catalogue.format()) == 1 and len(rows.shapes.others.values):
        warnings.warn(OUTER_ONLY, stacklevel=1)
    rows = rows._replace(shapes=in_format(rows.shapes, format))
    first: dict[object, int] = {}
    refused = [row for row, id_ in enumerate(rows.ids) if first.setdefault(id_, row) != row]
    existing = list(writer.catalogue.shapes_called(rows.ids).values())
    places = [first.pop(shape.id) for shape in existing]
    keys = [shape.key for shape in existing]
    stored = read_stored(writer.store, writer.catalogue, keys) if keys else None

    summary = Summary(added=len(first))
    replaced: dict[int, ShapeRecord] = {}
    for shape, row, (same, completes) in zip(
        existing, places, _likeness(stored, rows, places), strict=True
    ):
        own = overwrite or (shape.source and shape.source == owners[row])
        unplaced = _lacks_only_placement(shape.metadata, rows.metadata[row])
        same_fields = unplaced or shape.metadata == rows.metadata[row]
        if same and same_fields and not (completes and own):
            summary.unchanged += 1
            replaced |= {row: shape} if unplaced and own else {}
        elif own or (completes and same_fields and not shape.source):
            summary.replaced += 1
            replaced[row] = shape
        else:
            refused.append(row)
    writer.drop([shape.key for shape in replaced.values()])
    writer.append(rows, sorted([*first.values(), *replaced]), owners)
    if overwrite:
        writer.catalogue.unstamp_files([s.source for s in replaced.values() if s.source])
    return Outcome(summary, list(zip(places, existing, strict=True)), refused)


def _lacks_only_placement(stored: str | None, given: str | None) -> bool:
    """Indexes from before placements were kept hold such shapes, which are stored again with it."""
    if stored == given or not given or PLACEMENT not in given:
        return False
    fields = {name: value for name, value in json.loads(given).items() if name != PLACEMENT}
    return fields == json.loads(stored or "{}")


def _likeness(stored: Shapes | None, rows: Rows, places: list[int]) -> Iterable[tuple[bool, bool]]:
    """Whether each is the same shape, and whether it brings what format 1 had not kept of it."""
    if stored is None:
        return []
    given = rows.shapes[places]
    outline, rings = same_outlines(stored, given), (stored.ring_gaps(given) <= _ROUNDING).numpy()
    more = (given.has_margin & ~stored.has_margin & (stored.others.counts == 0)).numpy()
    return zip(outline & rings, outline & more, strict=True)
