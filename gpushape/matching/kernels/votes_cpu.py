"""Nearest windows on the CPU: a block of queries stays in registers while the codes go by."""

from typing import Any

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.lanes import add_dots, count_of, filled, load, shifted_norm, store
from gpushape.descriptors.windows import WIDTH
from gpushape.matching.nearest import KEY_BITS, NO_MATCH

Array = np.ndarray
LANES = 32  # queries in a block
WORDS = WIDTH // 4
RUN = 16  # codes that are passed over together
CACHED = 32 * RUN  # codes that every block sees before the next are read


def merge_windows(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    count, held = best.shape
    merged = np.full((count, min(k, held + len(codes))), NO_MATCH)
    merged[:, :held] = best.numpy()
    asked, stored = queries.contiguous().numpy(), codes.contiguous().numpy()
    unsigned = np.zeros((count + -count % LANES, WIDTH), np.uint8)
    unsigned[:count] = asked.view(np.uint8) ^ 128
    blocks = unsigned.view(int32).reshape(-1, LANES, WORDS).transpose(0, 2, 1).copy()
    _merge(asked, blocks, stored, stored.view(int32), keys.contiguous().numpy(), merged)
    return torch.from_numpy(merged)


@numba.njit(nogil=True, cache=True)
def _merge(
    queries: Array, blocks: Array, codes: Array, words: Array, keys: Array, best: Array
) -> None:
    """A code's merit is its product with the query, less half its squared norm."""
    needed = np.full(len(blocks) * LANES, 1 << 30, int32)  # the least merit that could be kept
    for query in range(len(queries)):
        needed[query] = _least_merit(queries, query, best)
    starts, merits = np.empty(CACHED, int32), np.empty(LANES, int32)
    for first in range(0, len(codes), CACHED):
        last = min(first + CACHED, len(codes))
        for row in range(first, last):
            starts[row - first] = -(shifted_norm(codes[row], 256) >> 1)
        for block in range(len(blocks)):
            at = block * LANES
            for start in range(first, last, RUN):
                stop = min(start + RUN, last)
                top = _best_merits(blocks, block, words, starts, first, start, stop)
                excess = top - load(needed, at, LANES)
                if not count_of(excess > -1):
                    continue
                store(merits, 0, excess)
                for query in range(at, at + LANES):
                    if merits[query - at] >= 0:
                        _offer(queries, np.uint64(query), codes, keys, start, stop, best)
                        needed[query] = _least_merit(queries, query, best)


@numba.njit(inline="always")
def _best_merits(
    blocks: Array, block: int, words: Array, starts: Array, first: int, start: int, stop: int
) -> Any:
    top = filled(int32(-(1 << 29)), LANES)
    for row in range(start, stop):
        sums = filled(starts[np.uint64(row - first)], LANES)
        for word in range(WORDS):
            ours = load(blocks, (block * WORDS + word) * LANES, LANES)
            sums = add_dots(sums, ours, filled(words[np.uint64(row), word], LANES))
        top = max(top, sums)
    return top


@numba.njit(inline="always")
def _least_merit(queries: Array, query: int, best: Array) -> int:
    return (shifted_norm(queries[query], 0) - (best[query, -1] >> KEY_BITS)) >> 1


@numba.njit(inline="always")
def _offer(
    queries: Array, query: np.uint64, codes: Array, keys: Array, start: int, stop: int, best: Array
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        square = int32(0)
        for column in range(WIDTH):
            apart = int32(queries[query, column] - codes[row, column])
            square = int32(square + int32(apart * apart))
        match, place = np.int64(square) << KEY_BITS | keys[row], best.shape[1] - 1
        if match < best[query, place]:
            while place and best[query, place - 1] > match:
                best[query, place] = best[query, place - 1]
                place -= 1
            best[query, place] = match
