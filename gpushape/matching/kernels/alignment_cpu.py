"""Alignment on the CPU: one query at a time, with its candidates along the vector lanes."""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numpy import int16, int32, uint64
from torch import Tensor

from gpushape.compute.lanes import SIGNS, add_dots, aligned, filled, load, shifted_norm, store
from gpushape.compute.threads import in_threads
from gpushape.matching.alignment import COST_SHIFT, FULL_GAIN, Band, banded_cells

Array = np.ndarray
LANES = 32
GROUP = 4  # points of the candidates that are multiplied at once
WIDE = GROUP * LANES


def best_gains(a: Tensor, b: Tensor, candidates: Tensor, band: Band) -> Tensor:
    (count, width), cells = candidates.shape, _cells(a.shape[2], band)
    queries, gallery = a.contiguous().numpy(), b.contiguous().numpy().view(int32)
    chosen = np.pad(candidates.numpy(), ((0, 0), (0, -width % LANES))).reshape(count, -1, LANES)
    best = np.zeros(chosen.shape, int32)

    def run(tasks: slice) -> None:
        _align(queries, gallery, chosen, cells, tasks.start, tasks.stop, best)

    in_threads(run, count * chosen.shape[1], grain=4)
    return torch.from_numpy(best).flatten(1)[:, :width]


@cache
def _cells(n: int, band: Band) -> Array:
    return (
        banded_cells(n, band, torch.device("cpu"))
        .permute(2, 0, 1)
        .to(torch.uint16)
        .contiguous()
        .numpy()
    )


@numba.njit(nogil=True, cache=True)
def _align(
    a: Array, b: Array, chosen: Array, cells: Array, first: int, stop: int, best: Array
) -> None:
    """Features travel four to an int32, which is called a word."""
    n, words = b.shape[1:]
    lanes, norms = aligned(n * words * LANES, int32), aligned(n * LANES, int32)
    gains, row = (
        aligned((n * n + 1) * LANES, np.uint8),
        aligned((cells.shape[2] + 1) * LANES, int16),
    )
    store(gains, n * n * LANES, filled(int16(0), LANES))
    loaded = chosen[0, 0]
    for task in range(first, stop):
        block, query = divmod(task, len(a))  # in this order, all pairs reuse a loaded block
        if task == first or (chosen[query, block] != loaded).any():
            loaded = chosen[query, block]
            _interleave(b, loaded, lanes, norms)
        found = best[query, block]
        for side in a[query]:
            _fill_gains(side, lanes, norms, gains)
            for start in cells:
                store(found, 0, max(load(found, 0, LANES), _recur(gains, start, row)))


@numba.njit
def _interleave(outlines: Array, chosen: Array, lanes: Array, norms: Array) -> None:
    """Lays outlines out as [n/GROUP,words,GROUP,LANES], with 128 added to each feature."""
    _, n, words = outlines.shape
    for point in range(n):
        at = (point // GROUP * words * GROUP + point % GROUP) * LANES
        for lane in range(LANES):
            source = outlines[uint64(chosen[lane]), point]
            for word in range(words):
                lanes[uint64(at + word * WIDE + lane)] = source[word]
    for group in range(n // GROUP):
        squares = excess = filled(int32(0), WIDE)
        for at in range(group * words * WIDE, (group + 1) * words * WIDE, WIDE):
            signed = load(lanes, at, WIDE)
            squares = add_dots(squares, signed ^ SIGNS, signed)
            excess = add_dots(excess, filled(SIGNS, WIDE), signed)
            store(lanes, at, signed ^ SIGNS)
        store(norms, group * WIDE, squares - excess)


@numba.njit
def _fill_gains(query: Array, lanes: Array, norms: Array, gains: Array) -> None:
    """Fills [n,n,LANES], two rows at a time."""
    packed = query.view(int32)
    n, words = packed.shape
    own = np.empty(n, int32)
    for i in range(n):
        own[i] = shifted_norm(query[i], 256)
    for group in range(n // GROUP):
        for i in range(0, n, 2):
            upper = lower = filled(int32(0), WIDE)
            for word in range(words):
                theirs = load(lanes, (group * words + word) * WIDE, WIDE)
                upper = add_dots(upper, theirs, filled(packed[uint64(i), word], WIDE))
                lower = add_dots(lower, theirs, filled(packed[uint64(i + 1), word], WIDE))
            for at, dots in ((i, upper), (i + 1, lower)):
                cost = (
                    load(norms, group * WIDE, WIDE) + own[uint64(at)] - dots - dots
                ) >> COST_SHIFT
                store(gains, at * n * LANES + group * WIDE, min(cost, FULL_GAIN) ^ FULL_GAIN)


@numba.njit
def _recur(gains: Array, cells: Array, row: Array) -> Any:
    """The best total through one start's `cells` [n,band]."""
    n, band = cells.shape
    left = filled(int16(0), LANES)
    for cell in range(band + 1):
        store(row, cell * LANES, left)
    for i in range(n):
        left, diagonal = filled(int16(0), LANES), load(row, 0, LANES)
        for cell in range(band):
            above = load(row, (cell + 1) * LANES, LANES)
            left = max(left, max(diagonal + load(gains, int(cells[i, cell]) * LANES, LANES), above))
            store(row, cell * LANES, left)
            diagonal = above
    return left
