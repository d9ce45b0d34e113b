"""The standard pools, set up to read beside a process that uses torch.

Forks start at once and never run the caller's script again, as spawned processes would. They touch
no GPU, so the parent may have initialised CUDA. Threads serve where forking is unsafe or, as in a
DataLoader's worker, forbidden.
"""

import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch

from gpushape.errors import GpushapeError

T = TypeVar("T")
R = TypeVar("R")

# Once it has freed a block this large, glibc keeps as much in hand. Otherwise it hands memory back
# after each batch, and the next one pays for every page again.
_KEPT_BYTES = 30 << 20

_inherited: list[Callable[..., Any]] = []  # in a fork, the function that it maps


def map_in_pool(
    function: Callable[[T], R],
    chunks: Iterable[T],
    workers: int,
    weigh: Callable[[T], int] = lambda chunk: 0,
    heaviest: float = math.inf,
) -> Iterator[R]:
    """Like `Executor.map`, but draws the chunks lazily, and none while heavy ones are in hand."""
    ahead = max(4 * workers, 24)  # enough to last while the caller handles a batch
    pending: deque[Future[R]] = deque()
    weights: deque[int] = deque()
    pool, call = _pool(function, workers)
    try:
        for chunk in chunks:
            pending.append(pool.submit(call, chunk))
            weights.append(weigh(chunk))
            del chunk
            while len(pending) > ahead or sum(weights) > heaviest:
                weights.popleft()
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise GpushapeError(
            "a reading process died, perhaps for lack of memory; try fewer workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def usable_cores() -> int:
    """This process's share of the cores, which `torchrun` divides among its ranks."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 32)


def _pool(function: Callable[[T], R], workers: int) -> tuple[Executor, Callable[[T], R]]:
    """A pool, and what to submit to it. Forks inherit the function, so it is never pickled."""
    if sys.platform != "linux" or multiprocessing.current_process().daemon:
        return ThreadPoolExecutor(workers), function
    from concurrent.futures import ProcessPoolExecutor

    fork = multiprocessing.get_context("fork")
    return ProcessPoolExecutor(workers, fork, _start, (function,)), _call_inherited


def _call_inherited(chunk: Any) -> Any:
    return _inherited[0](chunk)


def _start(function: Callable[..., Any]) -> None:
    _inherited[:] = [function]
    torch.empty(_KEPT_BYTES, dtype=torch.uint8)
    gc.freeze()  # collecting the parent's garbage could free CUDA memory, which a fork cannot
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
