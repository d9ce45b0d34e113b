"""Every change to an index. A segment is flushed first; one transaction then makes it count."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from gpushape.index.catalogue import Catalogue, Id
from gpushape.index.changes import reconcile
from gpushape.index.gallery import SMALL_ROWS, Gallery, Part, Record, by_segment, records
from gpushape.index.results import Summary
from gpushape.index.rows import Rows
from gpushape.index.segment import Columns
from gpushape.index.store import Store

SEGMENT_ROWS = 1 << 16


@contextmanager
def writing(store: Store) -> Iterator["Writer"]:
    with store.lock(), store.connected() as catalogue:
        yield Writer(store, catalogue)


class Writer:
    """Exists only while its process holds the store's lock."""

    def __init__(self, store: Store, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._store = store
        self._changing = False

    @contextmanager
    def change(self) -> Iterator[None]:
        """One transaction, which inner changes join. Old files go only after it has committed."""
        if self._changing:
            yield
            return
        self._changing = True
        try:
            with self.catalogue.transaction(write=True):
                yield
                self.catalogue.advance("revision", 1)
        finally:
            self._changing = False
        self._sweep()

    def add(self, rows: Rows, overwrite: bool = False) -> Summary:
        with self.change():
            changes = reconcile(self.catalogue, rows, overwrite, self._stored)
            self._drop(changes.dropped)
            for start in range(0, len(changes.fresh), SEGMENT_ROWS):
                self._append(rows, changes.fresh[start : start + SEGMENT_ROWS], changes.numbers)
            return changes.summary

    def remove(self, keys: Sequence[int]) -> None:
        with self.change():
            # Without its stamp, a file is read again when its folder is next indexed.
            owners = self.catalogue.among("SELECT DISTINCT source FROM items WHERE key IN", keys)
            numbers = [number for (number,) in owners]
            self.catalogue.among("UPDATE sources SET stamp = NULL WHERE number IN", numbers)
            self._drop(keys)
            self.catalogue.among(
                "DELETE FROM sources WHERE NOT EXISTS "
                "(SELECT 1 FROM items WHERE source = number) AND number IN",
                numbers,
            )

    def reserve_ids(self, count: int) -> list[Id]:
        """Integers that no shape has or, as far as this counter knows, ever had."""
        with self.change():
            used = self.catalogue.value("SELECT coalesce(max(id) + 1, 0) FROM items WHERE id < ''")
            gap = max(0, used - self.catalogue.counter("next_id"))
            first = self.catalogue.advance("next_id", gap + count) + gap
        return list(range(first, first + count))

    def compact(self) -> None:
        """Joins neighbouring segments, leaving out removed shapes, one full segment at a time."""
        groups: list[list[Record]] = []
        for record in records(self.catalogue):
            if not groups or sum(r.live for r in groups[-1]) + record.live > SEGMENT_ROWS:
                groups.append([])
            groups[-1].append(record)
        for group in groups:
            if len(group) > 1 or group[0].removed:
                with self.change():
                    self._merge(group)
        self._sweep()
        self.catalogue.run("VACUUM")
        self.catalogue.run("PRAGMA busy_timeout = 0")  # a reader may keep the log; do not wait
        self.catalogue.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def _sweep(self) -> None:
        self._store.sweep({name for (name,) in self.catalogue.run("SELECT name FROM segments")})

    def _stored(self, keys: list[int]) -> Columns:
        listed = records(self.catalogue)
        needed = [listed[place] for place, _ in by_segment(listed, np.sort(keys))]
        return Gallery(self._store, needed, torch.device("cpu")).read(np.array(keys, np.int64))

    def _drop(self, keys: Sequence[int]) -> None:
        self.catalogue.among("DELETE FROM items WHERE key IN", keys)
        listed = records(self.catalogue)
        for place, run in by_segment(listed, np.unique(np.array(keys, np.int64))):
            record = listed[place]._replace(removed=listed[place].removed + run.tobytes())
            self.catalogue.run("DELETE FROM segments WHERE first_key = ?", record.first_key)
            if record.live:
                self.catalogue.insert("INSERT INTO segments VALUES", [record])

    def _append(self, rows: Rows, chosen: list[int], numbers: list[int | None]) -> None:
        first = self.catalogue.advance("next_key", len(chosen))
        measures = rows.measures[chosen].tolist()
        self.catalogue.insert(
            "INSERT INTO items VALUES",
            [
                (first + n, rows.ids[row], numbers[row], rows.metadata[row], *measures[n])
                for n, row in enumerate(chosen)
            ],
        )
        # Taking in each small predecessor of up to twice the size keeps the number of small
        # segments logarithmic, however the shapes arrive.
        listed, size = records(self.catalogue), len(chosen)
        absorbed: list[Record] = []
        while listed and listed[-1].live < min(SMALL_ROWS, 2 * size):
            absorbed.insert(0, listed.pop())
            size += absorbed[0].live
        keys = np.arange(first, first + len(chosen), dtype=np.int64)
        self._merge(absorbed, replace(rows.columns[chosen], keys=keys))

    def _merge(self, old: Sequence[Record], *new: Columns) -> None:
        """Replaces neighbouring segments by one that holds their live rows, and then `new`."""
        kept = [Part(record, self._store.read(record.name)).columns() for record in old]
        columns = Columns.cat([*kept, *new])
        record = Record(int(columns.keys[0]), columns.checksum(), len(columns), b"")
        self._store.write(record.name, columns)
        self.catalogue.among("DELETE FROM segments WHERE first_key IN", [r.first_key for r in old])
        self.catalogue.insert("INSERT INTO segments VALUES", [record])
