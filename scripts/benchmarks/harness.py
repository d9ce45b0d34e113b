"""Timing, peak memory and reporting, shared by every benchmark.

A benchmark module has `rows(setup)`, which yields a `Row` for each thing that it measures.
"""

import os
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch


@dataclass(frozen=True)
class Setup:
    device: torch.device
    data: Path | None  # the public data sets, if GPUSHAPE_DATA is set
    quick: bool  # small sizes, to check that the benchmark runs

    @property
    def cores(self) -> int:
        return os.cpu_count() or 1

    def size(self, cpu: int, cuda: int) -> int:
        full = cuda if self.device.type == "cuda" else cpu
        return max(16, full // 50) if self.quick else full


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median run
    peak_bytes: int  # above what was in use before: GPU memory on a GPU, else resident memory
    result: Any


@dataclass(frozen=True)
class Row:
    name: str
    figure: str  # with its unit
    peer: str = ""  # its name and figure
    ratio: float | None = None  # above 1 where gpushape is better
    agrees: bool | None = None
    peak_bytes: int | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:,.1f}×"
        agrees = {None: "", True: "yes", False: "NO"}[self.agrees]
        peak = "" if self.peak_bytes is None else f"{self.peak_bytes / 1e6:,.0f} MB"
        return f"| {self.name} | {self.figure} | {self.peer} | {ratio} | {agrees} | {peak} |"


def measure(
    function: Callable[[], Any], device: torch.device | str = "cpu", runs: int = 3, warm: bool = True
) -> Timing:
    """Time `function`. With `warm`, two untimed runs come first; the last has its memory watched."""
    on_gpu = torch.device(device).type == "cuda"

    def timed() -> tuple[float, Any]:
        start = time.perf_counter()
        result = function()
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start, result

    if warm:
        timed()
    (seconds, result), peak = (_gpu_peak if on_gpu else _resident_peak)(timed)
    times = ([] if warm else [seconds]) + [timed()[0] for _ in range(runs - (not warm))]
    return Timing(statistics.median(times), peak, result)


def rate(count: float, seconds: float) -> str:
    per_second = count / seconds
    return f"{per_second / 1e6:,.1f} M/s" if per_second >= 1e6 else f"{float(f'{per_second:.3g}'):,.0f}/s"


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _gpu_peak(function: Callable[[], Any]) -> tuple[Any, int]:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return function(), torch.cuda.max_memory_allocated() - before


def _resident_peak(function: Callable[[], Any]) -> tuple[Any, int]:
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function()
    finally:
        done.set()
        watcher.join()
    return result, max(*samples, process.memory_info().rss) - samples[0]
