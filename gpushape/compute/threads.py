"""Threads for CPU kernels.

Numba's own parallel loops take twice as long to compile and abort in forked DataLoader workers.
Our kernels release the GIL instead, and run on as many threads as torch is set to use.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

TASKS_PER_THREAD = 4  # evens out items of unequal cost


def in_threads(function: Callable[[slice], object], count: int, grain: int) -> None:
    """Call `function` on slices that cover `count` items, each of at least `grain`."""
    threads = torch.get_num_threads()
    size = max(grain, -(-count // (threads * TASKS_PER_THREAD)))
    tasks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    run = map if threads == 1 or len(tasks) == 1 else _pool(os.getpid(), threads).map
    for _ in run(function, tasks):
        pass


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """A pool for each process, since threads do not survive a fork."""
    openmp = ThreadpoolController().select(user_api="openmp")

    def work_alone() -> None:
        torch.get_num_threads()  # torch sets up a new thread on first use, undoing any limit
        openmp.limit(limits=1)  # applies to the calling thread only

    return ThreadPoolExecutor(threads, "gpushape", work_alone)
