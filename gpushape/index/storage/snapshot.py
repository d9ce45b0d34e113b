"""A revision as searches see it: with its shapes as tensors, and its model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.revision import Revisions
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
        self.revisions = Revisions[Gallery](
            store, lambda store, listed, previous: Gallery(store, listed, device, previous)
        )

    @contextmanager
    def current(self) -> Iterator[Snapshot]:
        with self.revisions.current() as (catalogue, gallery):
            yield Snapshot(catalogue, gallery, self._store.model(catalogue))
