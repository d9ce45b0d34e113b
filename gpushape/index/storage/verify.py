"""Reads every byte of an index, and checks it against its checksums and its catalogue."""

import numpy as np
import torch

from gpushape.errors import StorageError
from gpushape.index.storage.segment import damaged
from gpushape.index.storage.snapshot import Snapshots
from gpushape.index.storage.store import Store


def verify(store: Store) -> int:
    """Returns how many shapes were checked. The error has a line for each damaged segment."""
    # A gallery of its own, which takes nothing on trust from earlier searches.
    with Snapshots(store, torch.device("cpu")).current() as (catalogue, gallery, _):
        catalogue.check()
        catalogue.model(store.label)
        faults = []
        for segment in gallery.segments:
            try:
                segment.segment.checked()
            except StorageError as error:
                faults.append(str(error))
        if faults:
            raise StorageError("\n".join(faults))
        listed = np.sort(catalogue.keys_where("key", ">=", [0]))
        if len(listed) != gallery.count or not np.array_equal(listed, gallery.keys()):
            raise damaged("its catalogue", "differs from its segments")
        return gallery.count
