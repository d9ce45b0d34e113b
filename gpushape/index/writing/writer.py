"""Every change to an index. A segment is flushed first; one transaction then makes it count."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import Id, SegmentRecord
from gpushape.index.storage.revision import Segments
from gpushape.index.storage.segment import SMALL_ROWS, LiveSegment, by_segment
from gpushape.index.storage.store import Store
from gpushape.index.storage.stored import Stored

if TYPE_CHECKING:
    from gpushape.geometry import Shapes
    from gpushape.index.writing.rows import Rows

SEGMENT_ROWS = 1 << 16


@contextmanager
def changing(store: Store) -> Iterator["Writer"]:
    """One transaction, for the holder of the store's lock. Old files go once it has committed."""
    with store.transaction(write=True) as catalogue:
        yield Writer(store, catalogue)
        catalogue.advance("revision", 1)
        names = catalogue.segment_names()
    store.sweep(names)


def compact(store: Store) -> None:
    """Joins neighbouring segments, leaving out removed shapes, one full segment at a time."""
    with changing(store) as writer:
        writer.catalogue.unstage()
        listed = writer.catalogue.segments()
    groups: list[list[SegmentRecord]] = []
    for record in listed:
        if not groups or sum(r.live for r in groups[-1]) + record.live > SEGMENT_ROWS:
            groups.append([])
        groups[-1].append(record)
    for group in groups:
        if len(group) > 1 or group[0].removed:
            with changing(store) as writer:
                writer.merge(group)
    with store.connected(write=True) as catalogue:
        catalogue.shrink()


def read_stored(store: Store, catalogue: Catalogue, keys: Sequence[int]) -> "Shapes":
    """A few rows, without mapping the segments that hold none of them."""
    listed = catalogue.segments()
    needed = [listed[place] for place, _ in by_segment(listed, np.sort(keys))]
    return Segments(store, needed).shapes(np.array(keys, np.int64))


class Writer:
    def __init__(self, store: Store, catalogue: Catalogue) -> None:
        self.store = store
        self.catalogue = catalogue

    def reserve_ids(self, count: int) -> list[Id]:
        """Integers that no shape has or, as far as this counter knows, ever had."""
        gap = max(0, self.catalogue.integer_past_ids() - self.catalogue.counter("next_id"))
        first = self.catalogue.advance("next_id", gap + count) + gap
        return list(range(first, first + count))

    def remove(self, ids: Sequence[Id]) -> None:
        shapes = self.catalogue.shapes(self.catalogue.keys(ids))
        owners = list({shape.source for shape in shapes if shape.source})
        self.drop([shape.key for shape in shapes])
        self.catalogue.unstamp_files(owners)
        self.catalogue.forget_empty_files(owners)

    def drop(self, keys: Sequence[int]) -> None:
        self.catalogue.delete_shapes(keys)
        listed = self.catalogue.segments() if keys else []
        for place, run in by_segment(listed, np.unique(np.array(keys, np.int64))):
            record = listed[place]._replace(removed=listed[place].removed + run.tobytes())
            self.catalogue.swap_segments([record], [record] if record.live else [])

    def append(self, rows: "Rows", chosen: list[int], owners: Sequence[int | None]) -> None:
        for start in range(0, len(chosen), SEGMENT_ROWS):
            self._append(rows, chosen[start : start + SEGMENT_ROWS], owners)

    def merge(self, old: Sequence[SegmentRecord], *new: Stored) -> None:
        """Replaces neighbouring segments by one that holds their live rows, and then `new`."""
        kept = [LiveSegment(record, self.store.read(record.name)).whole() for record in old]
        stored = Stored.cat([*kept, *new])
        record = SegmentRecord(int(stored.keys[0]), stored.checksum(), len(stored), b"")
        self.store.write(record.name, stored)
        self.catalogue.swap_segments(old, [record])

    def _append(self, rows: "Rows", chosen: list[int], owners: Sequence[int | None]) -> None:
        first = self.catalogue.advance("next_key", len(chosen))
        named = ([column[row] for row in chosen] for column in (rows.ids, owners, rows.metadata))
        measures = rows.measures[chosen].T.tolist()
        self.catalogue.add_shapes(
            list(zip(itertools.count(first), *named, *measures, strict=False))
        )
        # Taking in each small predecessor of up to twice the size keeps the number of small
        # segments logarithmic, however the shapes arrive.
        listed, size = self.catalogue.segments(), len(chosen)
        absorbed: list[SegmentRecord] = []
        while listed and listed[-1].live < min(SMALL_ROWS, 2 * size):
            absorbed.insert(0, listed.pop())
            size += absorbed[0].live
        shapes = rows.shapes if len(chosen) == len(rows.ids) else rows.shapes[chosen]
        keys = np.arange(first, first + len(chosen), dtype=np.int64)
        self.merge(absorbed, Stored.of(keys, shapes))
