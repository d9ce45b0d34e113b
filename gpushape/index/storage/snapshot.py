"""One revision of an index, which stays as it is while other threads and processes write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from gpushape.errors import StorageError
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.store import Store
from gpushape.methods import Model


class Snapshot(NamedTuple):
    catalogue: Catalogue
    gallery: Gallery
    model: Model


class Snapshots:
    """Hands out snapshots. Those of one revision share their gallery."""

    def __init__(self, store: Store, device: torch.device) -> None:
        self._store = store
        self._device = device
        self._latest: tuple[int, Gallery] | tuple[None, None] = None, None

    @contextmanager
    def current(self) -> Iterator[Snapshot]:
        failed = None
        while True:
            with self._store.transaction() as catalogue:
                revision, (loaded, gallery) = catalogue.counter("revision"), self._latest
                try:
                    if gallery is None or loaded != revision:
                        gallery = Gallery(self._store, catalogue.segments(), self._device, gallery)
                        self._latest = revision, gallery
                except StorageError:
                    if revision == failed:
                        raise
                    failed = revision  # a writer may just have replaced the segment: look again
                    continue
                yield Snapshot(catalogue, gallery, self._store.model(catalogue))
                return

    def forget(self) -> None:
        self._latest = None, None
