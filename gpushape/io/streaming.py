"""Reads many entries on many cores, in order and in bounded memory."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, count
from typing import TypeVar

from gpushape.compute.chunks import chunks
from gpushape.compute.dispatch import to_be_repeated
from gpushape.io.batches import Batch, Receipt, read_batch
from gpushape.io.cutting import in_pieces
from gpushape.io.entries import Entry
from gpushape.io.items import Skipped
from gpushape.io.parcels import PARCEL_BYTES
from gpushape.io.pool import map_in_pool, usable_cores
from gpushape.options import DEFAULT_OPTIONS, ReadOptions

T = TypeVar("T")

_SHORT_CHUNK, _LONG_CHUNK = 64, 256  # entries
_CHUNK_BYTES = PARCEL_BYTES
_CARRIED_BYTES = 48 << 20  # of records that wait for workers; parsed, they weigh many times more
_LARGE_JOB = 2048  # shapes: a guess, for one that is worth workers


def stream(
    entries: Iterable[Entry | Skipped],
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: int | None = None,
    batch: int = 1024,
    digests: bool = False,
) -> Iterator[Batch]:
    """Decodes and traces entries in parallel, and yields their shapes in order.

    Args:
        entries: As `discover` yields them. They are drawn lazily, on the calling thread.
        workers: How many processes read. By default one a core; below two, only the caller does.
        batch: A batch is yielded once it has this many shapes or entries.
        digests: Whether the receipts carry a digest of each file's bytes.
    """
    read = partial(read_chunk, options=options, digests=digests)
    small = in_workers(read, entries, options, workers, batch)
    yield from map(Batch.cat, chunks(small, math.inf, _items_in, batch))


def in_workers(
    work: Callable[[list[Entry | Skipped]], T],
    entries: Iterable[Entry | Skipped],
    options: ReadOptions,
    workers: int | None = None,
    longest: int = _LONG_CHUNK,
) -> Iterator[T]:
    """What `work` makes of each chunk of entries, in order. Large files come in pieces."""
    workers = usable_cores() if workers is None else workers
    rest = chunks(in_pieces(entries, options), _lengths(workers, longest), size_of, _CHUNK_BYTES)
    first = deque(next(chunks(rest, 2 * workers, _carried_bytes, _CARRIED_BYTES), ()))
    is_heavy = sum(map(_carried_bytes, first)) >= _CARRIED_BYTES
    workers = workers if is_heavy else len(first) // 2  # two chunks each repay starting them
    opening: list[T] = []
    if workers > 1 and (records := sum(map(_records_in, first[0]))) > 1:  # a lone file may be huge
        # Forks inherit the kernels that this loads, which each would otherwise load again.
        with to_be_repeated(-(-_LARGE_JOB // records)):
            opening.append(work(first.popleft()))
    every = chain((first.popleft() for _ in range(len(first))), rest)  # it lets go of them
    if workers < 2:
        yield from map(work, every)
        return
    # The caller gets nothing before the fork, lest it start threads.
    for result in map_in_pool(work, every, workers, _carried_bytes, _CARRIED_BYTES):
        yield from (*opening, result)
        opening = []
    yield from opening


def _lengths(workers: int, longest: int) -> Iterator[int]:
    """Chunks start short, to spread a small job, and grow, to spare their fixed costs."""
    rounds = (number // (2 * max(workers, 1)) for number in count())
    return (min(_SHORT_CHUNK * (1 + done), _LONG_CHUNK, longest) for done in rounds)


def read_chunk(entries: list[Entry | Skipped], options: ReadOptions, digests: bool) -> Batch:
    """Receipts outlive the reading, so they let go of the records and files that entries hold."""
    batch = read_batch(entries, options, digests)
    for row, (entry, *rest) in enumerate(batch.receipts):
        if entry.read or entry.copy:
            batch.receipts[row] = Receipt._make([entry._replace(read=None, copy=None), *rest])
    return batch


def size_of(entry: Entry | Skipped) -> int:
    return entry.size if isinstance(entry, Entry) else 0


def _records_in(entry: Entry | Skipped) -> int:
    return len(entry.rows) if isinstance(entry, Entry) and entry.rows else 1


def _carried_bytes(entries: list[Entry | Skipped]) -> int:
    return sum(entry.size for entry in entries if isinstance(entry, Entry) and entry.read)


def _items_in(batch: Batch) -> int:
    return max(len(batch), len(batch.receipts), len(batch.skipped))
