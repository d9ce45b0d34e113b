"""Hands a long file's records to the workers, a few at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from gpushape.compute.chunks import chunks
from gpushape.io.items import PART_BYTES, PART_RECORDS, Item, Part, Skipped, attempt

Maker = Callable[..., Iterable[Item | Skipped]]


def in_parts(make: Maker, records: Iterable[tuple[Any, ...]]) -> Iterator[Part]:
    """A record is its size in bytes, then its id and the other arguments for `make`."""
    for run in chunks(records, PART_RECORDS, itemgetter(0), PART_BYTES):
        yield Part(len(run), sum(size for size, *_ in run), partial(_made, make, run))


def _made(make: Maker, records: list[tuple[Any, ...]]) -> Iterator[Item | Skipped]:
    return (found for _, *arguments in records for found in attempt(make, *arguments))
