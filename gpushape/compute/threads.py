"""Threads for CPU kernels.

Numba's own parallel loops take twice as long to compile and abort in forked DataLoader workers.
Our kernels release the GIL instead, and run on as many threads as torch is set to use.
"""

import os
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
    """Call `function` on slices that cover `count` items, each of at least `grain`."""
    threads = torch.get_num_threads()
    size = max(grain, -(-count // (threads * TASKS_PER_THREAD)))
    tasks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    map_in_threads(function, tasks)


def map_in_threads(function: Callable[[slice], T], tasks: Sequence[slice]) -> list[T]:
    """Within a task, torch and our kernels keep to its thread."""
    threads = torch.get_num_threads()
    nested = current_thread().name.startswith(_NAME)  # waiting for the pool would never end
    run = map if threads == 1 or len(tasks) == 1 or nested else _pool(os.getpid(), threads).map
    return list(run(function, tasks))


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork."""
    openmp = ThreadpoolController().select(user_api="openmp")

    def work_alone() -> None:
        torch.get_num_threads()  # torch sets up a new thread on first use, undoing any limit
        openmp.limit(limits=1)  # applies to the calling thread only

    return ThreadPoolExecutor(threads, _NAME, work_alone)
