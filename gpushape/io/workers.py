"""A pool that reads chunks of entries and hands their batches back in order.

Forks start at once and never run the caller's script again, as spawned processes would. They touch
no GPU, so the parent may have initialised CUDA. Threads serve where forking is unsafe or, as in a
DataLoader's worker, forbidden.
"""

import gc
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor

import torch

from gpushape.errors import GpushapeError
from gpushape.io.batches import Batch
from gpushape.io.entries import Entry
from gpushape.io.items import Skipped

Chunk = list[Entry | Skipped]
Read = Callable[[Chunk], Batch]

# Batches return through shared memory. A pipe is drained by a thread of the parent, so workers
# would block on it whenever the parent is busy.
_SLOT_BYTES = 1 << 20
_slots: mmap.mmap | None = None  # set in forked workers only


def read_in_pool(read: Read, chunks: Iterable[Chunk], workers: int) -> Iterator[Batch]:
    ahead = max(4 * workers, 24)  # chunks: enough to last while the caller handles a batch
    pending: deque[tuple[object, int, Future[Batch | int]]] = deque()

    def oldest() -> Batch:
        _, start, future = pending[0]
        result = future.result()
        pending.popleft()
        return pickle.loads(slots[start : start + result]) if isinstance(result, int) else result

    with mmap.mmap(-1, ahead * _SLOT_BYTES) as slots:
        pool = _pool(workers, slots)
        try:
            for number, chunk in enumerate(chunks):
                if len(pending) == ahead:
                    yield oldest()
                start = number % ahead * _SLOT_BYTES
                name, *_ = chunk[0]
                pending.append((name, start, pool.submit(_read_chunk, read, chunk, start)))
            while pending:
                yield oldest()
        except BrokenExecutor:
            where = f" at or after {pending[0][0]}" if pending else ""
            raise GpushapeError(
                f"a reading process died{where}, perhaps for lack of memory; try fewer workers"
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    """This process's share of the cores, which `torchrun` divides among its ranks."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 32)


def _pool(workers: int, slots: mmap.mmap) -> Executor:
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return ThreadPoolExecutor(workers)
    from concurrent.futures import ProcessPoolExecutor

    return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (slots,))


def _read_chunk(read: Read, chunk: Chunk, start: int) -> Batch | int:
    """The batch, or its length in the slot at `start` if it fits there."""
    batch = read(chunk)
    if _slots is None or batch.contours.points.nbytes > _SLOT_BYTES:
        return batch
    packed = pickle.dumps(batch, protocol=5)
    if len(packed) > _SLOT_BYTES:
        return batch
    _slots[start : start + len(packed)] = packed
    return len(packed)


def _start(slots: mmap.mmap) -> None:
    global _slots
    _slots = slots
    gc.freeze()  # collecting the parent's garbage could free CUDA memory, which a fork cannot
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
