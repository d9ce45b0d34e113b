"""Nearest windows on the CPU: a block of queries stays in registers while the codes go by.

A code's merit for a query is their product, less half the code's squared norm.
"""

from typing import Any

import numba
import numpy as np
import torch
from numpy import int32, uint64
from torch import Tensor

from gpushape.compute.lanes import add_dots, aligned, count_of, filled, load, shifted_norm, store
from gpushape.descriptors.windows import WIDTH
from gpushape.matching.nearest import KEY_BITS, NO_MATCH

Array = np.ndarray
LANES = 32  # queries in a block
WORDS, SCREEN = WIDTH // 4, 4  # of four columns each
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
    # Row 0 is for the first columns alone, which rule out most codes, and row 1 is for all.
    norms, offsets = np.empty((2, len(queries)), int32), np.empty((2, CACHED), int32)
    needed = np.full((2, len(blocks) * LANES), 1 << 30, int32)  # the least merit that could be kept
    for query in range(len(queries)):
        norms[0, query] = shifted_norm(queries[query, : 4 * SCREEN], 0)
        norms[1, query] = shifted_norm(queries[query], 0)
        _tighten(needed, norms, best, query)
    merits = aligned(LANES, int32)
    for first in range(0, len(codes), CACHED):
        cached, count = words[first:], min(CACHED, len(codes) - first)
        for row in range(count):  # the 256 undoes what made the queries unsigned
            offsets[0, row] = -shifted_norm(codes[first + row, : 4 * SCREEN], 256)
            offsets[1, row] = -shifted_norm(codes[first + row], 256)
        for block in range(len(blocks)):
            at = block * LANES
            for start in range(0, count, RUN):
                rows = range(uint64(start), uint64(min(start + RUN, count)))
                top = filled(int32(-(1 << 29)), LANES)
                for row in rows:
                    screened = _merits(blocks, block, cached, row, offsets[0, row], SCREEN)
                    top = max(top, screened)
                if not count_of(top > load(needed, at, LANES) - 1):
                    continue
                for row in rows:
                    whole = _merits(blocks, block, cached, row, offsets[1, row], WORDS)
                    if not count_of(whole > load(needed, needed.shape[1] + at, LANES) - 1):
                        continue
                    store(merits, 0, whole)
                    for query in range(uint64(at), uint64(at + LANES)):
                        merit = merits[query % uint64(LANES)]
                        if merit >= needed[1, query]:
                            square = norms[1, query] - 2 * merit + (offsets[1, row] & 1)
                            _insert(best, query, square << KEY_BITS | keys[uint64(first) + row])
                            _tighten(needed, norms, best, query)


@numba.njit(inline="always")
def _merits(blocks: Array, block: int, words: Array, row: Any, offset: int, depth: int) -> Any:
    sums = filled(int32((offset + 1) >> 1), LANES)
    for word in range(depth):
        ours = load(blocks, (block * WORDS + word) * LANES, LANES)
        sums = add_dots(sums, ours, filled(words[row, word], LANES))
    return sums


@numba.njit(inline="always")
def _tighten(needed: Array, norms: Array, best: Array, query: Any) -> None:
    for depth in range(2):
        needed[depth, query] = (norms[depth, query] - (best[query, -1] >> KEY_BITS)) >> 1


@numba.njit(inline="always")
def _insert(best: Array, query: Any, match: int) -> None:
    place = best.shape[1] - 1
    if match < best[query, place]:
        while place and best[query, place - 1] > match:
            best[query, place] = best[query, place - 1]
            place -= 1
        best[query, place] = match
