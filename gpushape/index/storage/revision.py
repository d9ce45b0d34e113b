"""One revision of an index, which stays as it is while other threads and processes write."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Generic, NamedTuple, Self, TypeVar

import numpy as np

from gpushape.errors import StorageError
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.segment import Listing, LiveSegment, by_segment
from gpushape.index.storage.store import Store
from gpushape.index.storage.stored import Stored

if TYPE_CHECKING:
    from gpushape.geometry import Shapes

Allowed = np.ndarray | None  # a flag for each key, or None for all


class Segments:
    """Takes over whatever `previous` has opened or checked, and is still current."""

    def __init__(self, store: Store, listed: Listing, previous: Self | None = None) -> None:
        opened = {s.record.name: s.segment for s in previous.segments} if previous else {}
        self.store, self.records = store, list(listed)
        self.segments: list[LiveSegment] = [
            LiveSegment(record, opened.get(record.name) or store.read(record.name))
            for record in listed
        ]
        self.count = sum(record.live for record in listed)

    def keys(self, allowed: Allowed = None) -> np.ndarray:
        keys = np.concatenate([np.empty(0, np.int64), *(s.keys() for s in self.segments)])
        return keys if allowed is None else keys[allowed[keys]]

    def shapes(self, keys: np.ndarray) -> "Shapes":
        """The shapes with these keys, in any order: checked, and on the CPU."""
        if not len(keys):
            from gpushape.geometry import Shapes

            return Shapes.of([])
        ascending = (keys[:-1] < keys[1:]).all()
        wanted, inverse = (keys, None) if ascending else np.unique(keys, return_inverse=True)
        runs = [self.segments[at].segment.take(run) for at, run in by_segment(self.records, wanted)]
        stored = Stored.cat(runs).checked(wanted, "a segment")
        return (stored if inverse is None else stored.take(inverse)).shapes


S = TypeVar("S", bound=Segments, covariant=True)


class Revision(NamedTuple, Generic[S]):
    catalogue: Catalogue
    segments: S


class Revisions(Generic[S]):
    """Hands out the current revision, whose segments are opened once."""

    def __init__(self, store: Store, open_segments: Callable[[Store, Listing, S | None], S]):
        self._store = store
        self._open = open_segments
        self._latest: tuple[int, S] | tuple[None, None] = None, None

    @contextmanager
    def current(self) -> Iterator[Revision[S]]:
        failed = None
        while True:
            with self._store.transaction() as catalogue:
                revision, (loaded, segments) = catalogue.counter("revision"), self._latest
                try:
                    if segments is None or loaded != revision:
                        segments = self._open(self._store, catalogue.segments(), segments)
                        self._latest = revision, segments
                except StorageError:
                    if revision == failed:
                        raise
                    failed = revision  # a writer may just have replaced the segment: look again
                    continue
                yield Revision(catalogue, segments)
                return

    def forget(self) -> None:
        self._latest = None, None
