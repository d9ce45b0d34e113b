"""Hands a long file's records to the workers, a few at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, Self

from gpushape.compute.chunks import chunks
from gpushape.io.items import Item, Skipped, attempt

Maker = Callable[..., Iterable[Item | Skipped]]

PARCEL_RECORDS = 256
PARCEL_BYTES = 1 << 19


class Parcel(NamedTuple):
    """Some records of a file that is read from start to end, for a worker to make into items."""

    records: int
    size: int  # in bytes
    read: Callable[[], Iterable[Item | Skipped]]  # it must survive pickling

    @classmethod
    def skipping(cls, id: str, reason: str) -> Self:
        return cls(1, 0, partial(list, [Skipped(id, reason)]))


def in_parcels(make: Maker, records: Iterable[tuple[Any, ...]]) -> Iterator[Parcel]:
    """A record is its size in bytes, then its id and the other arguments for `make`."""
    for run in chunks(records, PARCEL_RECORDS, itemgetter(0), PARCEL_BYTES):
        yield Parcel(len(run), sum(size for size, *_ in run), partial(_made, make, run))


def _made(make: Maker, records: list[tuple[Any, ...]]) -> Iterator[Item | Skipped]:
    return (found for _, *arguments in records for found in attempt(make, *arguments))
