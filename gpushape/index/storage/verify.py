"""Reads every byte of an index, and checks it against its checksums and its catalogue."""

import numpy as np

from gpushape.errors import StorageError
from gpushape.index.storage.revision import Revisions, Segments
from gpushape.index.storage.store import Store
from gpushape.index.storage.stored import damaged


def verify(store: Store) -> int:
    """Returns how many shapes were checked. The error has a line for each damaged segment."""
    # Opened afresh, to take nothing on trust from earlier searches.
    with Revisions(store, Segments).current() as (catalogue, held):
        catalogue.check()
        catalogue.model(store.label)
        faults = []
        for live in held.segments:
            try:
                live.segment.checked()
            except StorageError as error:
                faults.append(str(error))
        if faults:
            raise StorageError("\n".join(faults))
        listed = catalogue.all_keys()
        if len(listed) != held.count or not np.array_equal(listed, held.keys()):
            raise damaged("its catalogue", "differs from its segments")
        return held.count
