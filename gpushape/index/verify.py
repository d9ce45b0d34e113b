"""Reads every byte of an index, and checks it against its checksums and its catalogue."""

import numpy as np
import torch

from gpushape.errors import StorageError
from gpushape.index.catalogue import Catalogue
from gpushape.index.gallery import Part
from gpushape.index.segment import damaged
from gpushape.index.snapshot import Reader
from gpushape.index.store import Store


def verify(store: Store) -> int:
    """Returns how many shapes were checked. The error has a line for each damaged segment."""
    # A reader of its own, which takes nothing on trust from earlier searches.
    with (
        store.connected() as catalogue,
        Reader(store, catalogue, torch.device("cpu")).snapshot() as snapshot,
    ):
        if (verdict := catalogue.value("PRAGMA integrity_check(1)")) != "ok":
            raise damaged("its catalogue", f"fails SQLite's check ({' '.join(verdict.split())})")
        catalogue.model()
        faults = []
        for part in snapshot.gallery.parts:
            try:
                _check(part, catalogue)
            except StorageError as error:
                faults.append(str(error))
        if faults:
            raise StorageError("\n".join(faults))
        if snapshot.gallery.count != catalogue.value("SELECT count(*) FROM items"):
            raise damaged("its catalogue", "lists shapes that no segment holds")
        return snapshot.gallery.count


def _check(part: Part, catalogue: Catalogue) -> None:
    keys = part.columns().keys
    sql = "SELECT key FROM items WHERE key BETWEEN ? AND ? ORDER BY key"
    listed = [key for (key,) in catalogue.run(sql, int(keys[0]), int(keys[-1]))]
    if len(keys) != part.record.live or not np.array_equal(keys, listed):
        raise damaged(f"segment {part.record.name}", "differs from the catalogue")
