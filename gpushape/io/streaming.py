"""Reads many entries on many cores, in order and in bounded memory."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from gpushape.io.batches import Batch, read_batch
from gpushape.io.discovery import Sources, discover
from gpushape.io.items import Entry, Skipped
from gpushape.io.options import DEFAULT_OPTIONS, ReadOptions
from gpushape.io.workers import Chunk, read_in_pool, usable_cores

_SHORT_CHUNK, _LONG_CHUNK = 64, 256  # entries
_CHUNK_BYTES = 1 << 20
_CHUNKS_TO_REPAY_A_POOL = 4


def load(
    sources: Sources, options: ReadOptions = DEFAULT_OPTIONS, workers: int | None = None
) -> Batch:
    """Reads files, folders and archives into one batch. See its `skipped` for what was left out."""
    return Batch.cat(list(stream(discover(sources, options), options, workers)))


def stream(
    entries: Iterable[Entry | Skipped],
    options: ReadOptions = DEFAULT_OPTIONS,
    workers: int | None = None,
    batch: int = 1024,
) -> Iterator[Batch]:
    """Decodes and traces entries in parallel, and yields their shapes in order.

    Args:
        entries: As `discover` yields them. They are drawn lazily, on the calling thread.
        workers: How many processes read. By default one a core; below two, only the caller does.
        batch: A batch is yielded once it has this many shapes or entries. Entries are never split.
    """
    ready: list[Batch] = []
    count = 0
    chunks = _chunks(entries, batch)
    for part in _read_chunks(chunks, options, usable_cores() if workers is None else workers):
        ready.append(part)
        count += max(len(part), len(part.entries), len(part.skipped))
        if count >= batch:
            yield Batch.cat(ready)
            ready, count = [], 0
    if ready:
        yield Batch.cat(ready)


def _chunks(entries: Iterable[Entry | Skipped], longest: int) -> Iterator[Chunk]:
    """Chunks start short, to spread a small job, and grow, to spare the parent in a large one."""
    chunk: Chunk = []
    size = 0
    for count, entry in enumerate(entries):
        if not chunk:
            length = min(max(count // 64, _SHORT_CHUNK), _LONG_CHUNK, longest)
        chunk.append(entry)
        size += entry.size if isinstance(entry, Entry) else 0
        if len(chunk) >= length or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _read_chunks(chunks: Iterator[Chunk], options: ReadOptions, workers: int) -> Iterator[Batch]:
    first = list(islice(chunks, max(2 * workers, _CHUNKS_TO_REPAY_A_POOL)))
    if workers < 2 or len(first) < _CHUNKS_TO_REPAY_A_POOL:
        return (read_batch(chunk, options) for chunk in chain(first, chunks))
    return read_in_pool(chain(first, chunks), options, min(workers, len(first) // 2))
