"""Cutting a batch into tiles that fit in memory."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeVar

import torch
from torch import Tensor

from gpushape.compute.threads import map_in_threads

T = TypeVar("T")

# Working memory for one tile. A CPU is fastest near its cache, a GPU with few launches.
CPU_BUDGET = 32 << 20
GPU_BUDGET = 4 << 30


def tiled(
    function: Callable[[slice], T],
    count: int,
    item_bytes: int | Sequence[int],
    device: torch.device,
    most: int | None = None,
) -> Iterator[T]:
    """Yield `function(tile)` for consecutive slices of `count` items, at `most` so many each.

    `item_bytes` is the working memory of every item, or of each. A tile that runs out of device
    memory is tried again at half the size, so `function` must be safe to repeat.
    """
    budget = CPU_BUDGET if device.type == "cpu" else GPU_BUDGET
    before: Sequence[int]  # bytes of all the items before each
    if isinstance(item_bytes, int):
        before = range(0, (count + 1) * max(item_bytes, 1), max(item_bytes, 1))
    else:
        before = list(accumulate(item_bytes, initial=0))
    start = 0
    while start < count:
        stop = max(start + 1, bisect_right(before, before[start] + budget) - 1)
        stop = min(stop, start + (most or count))
        try:
            result = function(slice(start, stop))
        except torch.OutOfMemoryError:
            if stop == start + 1:
                raise
            budget = (before[stop] - before[start]) // 2
        else:
            yield result
            start = stop


def tile_results(
    function: Callable[[slice], T],
    count: int,
    item_bytes: int | Sequence[int],
    device: torch.device,
) -> list[T]:
    """What `function` gives for each tile. An empty batch is one empty tile, so the list joins."""
    return list(tiled(function, count, item_bytes, device)) or [function(slice(0, 0))]


def parallel_tiles(
    function: Callable[[slice], T],
    count: int,
    item_bytes: int | Sequence[int],
    device: torch.device,
    fewest: int = 64,
) -> list[T]:
    """The same, but on a CPU each thread takes whole tiles, if it gets the `fewest` items.

    That suits many short operations, between which torch's own threads would spin and hinder ours.
    """
    if device.type != "cpu" or count < 2 * fewest:
        return tile_results(function, count, item_bytes, device)
    share = max(-(-count // torch.get_num_threads()), fewest)
    return map_in_threads(function, list(tiled(lambda t: t, count, item_bytes, device, share)))


def map_tiles(
    function: Callable[[slice], Tensor],
    count: int,
    item_bytes: int | Sequence[int],
    device: torch.device,
) -> Tensor:
    """The rows that `function` gives for each tile, as one tensor."""
    whole, filled = None, 0
    for part in tiled(function, count, item_bytes, device):
        if len(part) == count:
            return part
        if whole is None:
            whole = part.new_empty((count, *part.shape[1:]))
        whole[filled : filled + len(part)] = part
        filled += len(part)
    return function(slice(0, 0)) if whole is None else whole


def map_rows(function: Callable[[Tensor], Tensor], rows: Tensor, item_bytes: int) -> Tensor:
    """`function(rows)`, computed a tile at a time."""
    return map_tiles(lambda tile: function(rows[tile]), len(rows), item_bytes, rows.device)


def pair_matrix(
    band: Callable[[slice], Callable[[slice], Tensor]],
    size: tuple[int, int],
    item_bytes: int,
    device: torch.device,
    symmetric: bool = False,
) -> Tensor:
    """A float32 matrix, filled by `band(rows)(columns)`, so that each band prepares its rows once.

    Of a symmetric matrix, only the blocks on and above the diagonal are computed.
    """
    height, width = size
    matrix = torch.empty(size, dtype=torch.float32, device=device)

    def fill_band(rows: slice) -> None:
        block, first = band(rows), rows.start if symmetric else 0

        def fill_block(tile: slice) -> None:
            columns = slice(first + tile.start, first + tile.stop)
            matrix[rows, columns] = block(columns)

        column_bytes = item_bytes + 16 * (rows.stop - rows.start)
        deque(tiled(fill_block, width - first, column_bytes, device), maxlen=0)
        if symmetric:
            matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T
            matrix[rows, rows] = matrix[rows, rows].minimum(matrix[rows, rows].T)

    most = min(max(64, height // 8), 2048) if symmetric else None
    deque(tiled(fill_band, height, item_bytes, device, most), maxlen=0)
    return matrix


def all_pairs(
    score: Callable[[Any, Any, Tensor], Tensor], a: Any, b: Any, item_bytes: int
) -> Tensor:
    """The whole matrix, by a function that scores each of `a` against its own rows of `b`."""

    def block(rows: slice, columns: slice) -> Tensor:
        everyone = torch.arange(columns.stop - columns.start, device=a.device)
        return score(a[rows], b[columns], everyone.expand(rows.stop - rows.start, -1))

    size = len(a), len(b)
    return pair_matrix(lambda rows: partial(block, rows), size, item_bytes, a.device, b is a)
