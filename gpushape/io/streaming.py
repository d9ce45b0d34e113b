"""Reads many entries on many cores, in order and in bounded memory."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, count

from gpushape.compute.chunks import chunks
from gpushape.io.batches import Batch, Receipt, read_batch
from gpushape.io.cutting import in_pieces
from gpushape.io.entries import Entry
from gpushape.io.items import Skipped
from gpushape.io.pool import map_in_pool, usable_cores
from gpushape.options import DEFAULT_OPTIONS, ReadOptions

_SHORT_CHUNK, _LONG_CHUNK = 64, 256  # entries
_CHUNK_BYTES = 1 << 20
_CARRIED_BYTES = 48 << 20  # of records that wait for workers; parsed, they weigh many times more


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
    workers = usable_cores() if workers is None else workers
    read = partial(_read_batch, options=options, digests=digests)
    # Chunks start short, to spread a small job, and grow, to spare the parent in a large one.
    lengths = (min(max(2 * number, _SHORT_CHUNK), _LONG_CHUNK, batch) for number in count())
    rest = chunks(in_pieces(entries, options), lengths, size_of, _CHUNK_BYTES)
    first = deque(next(chunks(rest, 2 * workers, _carried_bytes, _CARRIED_BYTES), ()))
    is_heavy = sum(map(_carried_bytes, first)) >= _CARRIED_BYTES
    workers = workers if is_heavy else len(first) // 2  # two chunks each repay starting them
    every = chain((first.popleft() for _ in range(len(first))), rest)  # it lets go of them
    batches: Iterator[Batch] = map(read, every)
    if workers > 1:
        batches = map_in_pool(read, every, workers, _carried_bytes, _CARRIED_BYTES)
    yield from map(Batch.cat, chunks(batches, math.inf, _items_in, batch))


def _read_batch(entries: list[Entry | Skipped], options: ReadOptions, digests: bool) -> Batch:
    """Receipts outlive the reading, so they let go of the records and files that entries hold."""
    batch = read_batch(entries, options, digests)
    for row, (entry, *rest) in enumerate(batch.receipts):
        if entry.read or entry.copy:
            batch.receipts[row] = Receipt._make([entry._replace(read=None, copy=None), *rest])
    return batch


def size_of(entry: Entry | Skipped) -> int:
    return entry.size if isinstance(entry, Entry) else 0


def _carried_bytes(entries: list[Entry | Skipped]) -> int:
    return sum(entry.size for entry in entries if isinstance(entry, Entry) and entry.read)


def _items_in(batch: Batch) -> int:
    return max(len(batch), len(batch.receipts), len(batch.skipped))
