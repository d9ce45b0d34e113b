"""Timing, peak memory and reporting, shared by every benchmark.

A group is a module with `PARTS`: functions that take a `Setup` and yield a `Row` for each measure.
"""

import ctypes
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil
import torch

import gpushape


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
    spread: float | None = None  # half the range of several runs, as a share of the median

    def rate(self, count: float) -> str:
        return rate(count, self.seconds) + self._spread()

    def duration(self) -> str:
        return duration(self.seconds) + self._spread()

    def _spread(self) -> str:
        return "" if self.spread is None else f" ±{self.spread:.0%}"


@dataclass(frozen=True)
class Row:
    name: str
    figure: str  # with its unit
    peer: str = ""  # its name and figure
    ratio: float | None = None  # above 1 where gpushape is better
    agrees: bool | None = None
    peak_bytes: int | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{self.ratio:,.{1 + (self.ratio < 1)}f}×"
        agrees = {None: "", True: "yes", False: "NO"}[self.agrees]
        peak = "" if self.peak_bytes is None else f"{self.peak_bytes / 1e6:,.0f} MB"
        return f"| {self.name} | {self.figure} | {self.peer} | {ratio} | {agrees} | {peak} |"


def measure(
    function: Callable[[], Any],
    device: torch.device | str = "cpu",
    runs: int = 3,
    warm: bool = True,
) -> Timing:
    """Time `function`. With `warm`, two untimed runs come first; the last shows the memory."""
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
    median = statistics.median(times)
    spread = (max(times) - min(times)) / (2 * median) if runs > 1 else None
    return Timing(median, peak, result, spread)


def race(
    name: str,
    count: int,
    ours: Timing,
    peer: str,
    theirs: Timing,
    agrees: bool,
    peer_count: int = 0,
) -> Row:
    """A row of two rates. A slow peer may have been given only `peer_count` items."""
    ratio = count / ours.seconds / ((peer_count or count) / theirs.seconds)
    peer = f"{peer}: {theirs.rate(peer_count or count)}"
    return Row(name, ours.rate(count), peer, ratio, bool(agrees), ours.peak_bytes)


def warm(part: Callable[[Setup], Iterator[Row]]) -> Callable[[Setup], Iterator[Row]]:
    """Run a part on compiled kernels, as a process that has been busy for a while does."""

    @wraps(part)
    def rows(setup: Setup) -> Iterator[Row]:
        with gpushape.kernels("always"):
            yield from part(setup)

    return rows


def with_folder(part: Callable[[Setup, Path], Iterator[Row]]) -> Callable[[Setup], Iterator[Row]]:
    @wraps(part)
    def rows(setup: Setup) -> Iterator[Row]:
        with TemporaryDirectory() as folder:
            yield from part(setup, Path(folder))

    return rows


def rate(count: float, seconds: float) -> str:
    per_second = count / seconds
    if per_second >= 1e9:
        return f"{per_second / 1e9:,.1f} G/s"
    return (
        f"{per_second / 1e6:,.1f} M/s"
        if per_second >= 1e6
        else f"{float(f'{per_second:.3g}'):,.0f}/s"
    )


def duration(seconds: float) -> str:
    return f"{seconds:,.2f} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def _gpu_peak(function: Callable[[], Any]) -> tuple[Any, int]:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return function(), torch.cuda.max_memory_allocated() - before


def _resident_peak(function: Callable[[], Any]) -> tuple[Any, int]:
    ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier runs freed would hide the peak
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
