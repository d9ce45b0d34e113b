"""One revision of an index, which stays as it is while other processes write."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from gpushape.errors import InputError, StorageError
from gpushape.index.catalogue import Catalogue, Id
from gpushape.index.filters import Condition, Where, matching_keys, parse
from gpushape.index.gallery import Gallery, records
from gpushape.index.results import entries_of
from gpushape.index.store import Store


@dataclass
class Snapshot:
    catalogue: Catalogue
    gallery: Gallery
    revision: int
    _last_filter: tuple[tuple[Condition, ...], Tensor | None] = field(default=((), None))

    def allowed(self, where: Where | None) -> Tensor | None:
        """A flag for each key, or None for no filter. A repeated filter is not run again."""
        if not (conditions := parse(where)):
            return None
        if conditions != self._last_filter[0]:
            flags = torch.zeros(self.catalogue.counter("next_key"), dtype=torch.bool, device="cpu")
            flags[matching_keys(self.catalogue, conditions)] = True
            self._last_filter = conditions, flags
        return self._last_filter[1]

    def ids(self, keys: Sequence[int] | np.ndarray) -> list[Id]:
        return [entry[0] for entry in entries_of(self.catalogue, keys)]


def keys_of(catalogue: Catalogue, ids: Sequence[Id]) -> list[int]:
    found = dict(catalogue.among("SELECT id, key FROM items WHERE id IN", ids))
    if missing := [id_ for id_ in ids if id_ not in found]:
        others = f" (nor {len(missing) - 1} more of those given)" if missing[1:] else ""
        raise InputError(f"the index has no id {missing[0]!r}{others}")
    return [found[id_] for id_ in ids]


class Reader:
    def __init__(self, store: Store, catalogue: Catalogue, device: torch.device) -> None:
        self.catalogue = catalogue
        self._store = store
        self._device = device
        self._latest: Snapshot | None = None

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        failed = None
        while True:
            with self.catalogue.transaction():
                revision = self.catalogue.counter("revision")
                try:
                    snapshot = self._load(revision)
                except StorageError:
                    if revision == failed:
                        raise
                    failed = revision  # a writer may just have replaced the segment: look again
                    continue
                yield snapshot
                return

    def close(self) -> None:
        self._latest = None
        self.catalogue.close()

    def _load(self, revision: int) -> Snapshot:
        if self._latest is None or self._latest.revision != revision:
            previous = self._latest.gallery if self._latest else None
            gallery = Gallery(self._store, records(self.catalogue), self._device, previous)
            self._latest = Snapshot(self.catalogue, gallery, revision)
        return self._latest
