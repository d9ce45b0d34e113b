"""Reads many entries on many cores, in order and in bounded memory."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from itertools import chain, islice

import torch

from gpushape.errors import GpushapeError
from gpushape.io.batches import Batch, read_batch
from gpushape.io.discovery import Sources, discover
from gpushape.io.items import Entry, Skipped
from gpushape.io.options import DEFAULT_OPTIONS, ReadOptions

Chunk = list[Entry | Skipped]

_CHUNK_ENTRIES = 64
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
    chunks = _chunks(entries, min(batch, _CHUNK_ENTRIES))
    for part in _read_chunks(chunks, options, _cores() if workers is None else workers):
        ready.append(part)
        count += max(len(part), len(part.entries), len(part.skipped))
        if count >= batch:
            yield Batch.cat(ready)
            ready, count = [], 0
    if ready:
        yield Batch.cat(ready)


def _chunks(entries: Iterable[Entry | Skipped], length: int) -> Iterator[Chunk]:
    chunk: Chunk = []
    size = 0
    for entry in entries:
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
        yield from (read_batch(chunk, options) for chunk in chain(first, chunks))
        return

    pool = _pool(min(workers, len(first) // 2))
    pending: deque[tuple[Chunk, Future[Batch]]] = deque()
    try:
        pending.extend((chunk, pool.submit(read_batch, chunk, options)) for chunk in first)
        while pending:
            # Reading far ahead keeps the workers busy while the caller handles a batch.
            for chunk in islice(chunks, max(4 * workers, 24) - len(pending)):
                pending.append((chunk, pool.submit(read_batch, chunk, options)))
            result = pending[0][1].result()
            pending.popleft()
            yield result
    except BrokenExecutor:
        names = (entry[0] for chunk, _ in pending for entry in chunk)
        raise GpushapeError(
            f"a reading process died at or after {next(names, 'the start')}, "
            "perhaps for lack of memory; try fewer workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _cores() -> int:
    """This process's share of the cores, which `torchrun` divides among its ranks."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 32)


def _pool(workers: int) -> Executor:
    """Forks start at once and never run the caller's script again, as spawned processes would.

    They touch no GPU, so the parent may have initialised CUDA. Threads serve where forking is
    unsafe or, as in a DataLoader's worker, forbidden.
    """
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return ThreadPoolExecutor(workers)
    from concurrent.futures import ProcessPoolExecutor

    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)


def _start_worker() -> None:
    gc.freeze()  # collecting the parent's garbage could free CUDA memory, which a fork cannot
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
