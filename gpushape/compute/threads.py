"""Threads for CPU kernels.

Numba's own parallel loops take twice as long to compile and abort in forked DataLoader workers.
Our kernels release the GIL instead, and run on as many threads as torch is set to use.
"""

import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import current_thread
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_NAME = "gpushape-kernels"
TASKS_PER_THREAD = 4  # evens out items of unequal cost


def in_threads(function: Callable[[slice], object], count: int, grain: int) -> None:
    """Call a kernel on slices that cover `count` items, each of at least `grain`.

    The caller works too, so a short job may be done before another thread has woken.
    """
    threads = _usable()
    size = max(grain, -(-count // (threads * TASKS_PER_THREAD)))
    starts = iter(range(0, count, size))

    def work() -> None:
        for start in starts:
            function(slice(start, min(start + size, count)))

    spare = min(threads, -(-count // size)) - 1
    helpers = [_pool(os.getpid(), threads).submit(work) for _ in range(spare)]
    try:
        work()
    finally:
        deque(starts, maxlen=0)  # after an error, no more is begun
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def map_in_threads(function: Callable[[slice], T], tasks: Sequence[slice]) -> list[T]:
    """Within a task, torch and our kernels keep to its thread."""
    threads = _usable()
    run = map if threads == 1 or len(tasks) == 1 else _pool(os.getpid(), threads).map
    return list(run(function, tasks))


def _usable() -> int:
    nested = current_thread().name.startswith(_NAME)  # waiting for the pool would never end
    return 1 if nested else torch.get_num_threads()


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork."""
    openmp = ThreadpoolController().select(user_api="openmp")

    def work_alone() -> None:
        torch.get_num_threads()  # torch sets up a new thread on first use, undoing any limit
        openmp.limit(limits=1)  # applies to the calling thread only

    return ThreadPoolExecutor(threads, _NAME, work_alone)
