"""Nearest codes on the CPU: queries along the vector lanes, each with a heap that bounds it."""

from typing import Any

import numba
import numpy as np
import torch
from numpy import int32, uint64
from torch import Tensor

from gpushape.compute.lanes import (
    SIGNS,
    add_dots,
    aligned,
    count_of,
    filled,
    load,
    shifted_norm,
    store,
)
from gpushape.compute.threads import in_threads
from gpushape.matching.nearest import KEY_BITS, NO_MATCH

Array = np.ndarray
LANES = 32
_FEW = 3  # queries, which would leave most lanes idle
BLOCK = 256  # codes that stay in the cache while all queries pass
_FEWEST_FOR_A_THREAD = 1 << 13  # codes, for each group of queries


def merge_nearest(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    asked, stored, names = (x.contiguous().numpy() for x in (queries, codes, keys))
    groups, width = -(-len(asked) // LANES), min(k, best.shape[1] + len(codes))
    threads = min(torch.get_num_threads(), groups * len(codes) // _FEWEST_FOR_A_THREAD + 1)
    shares = -(-threads // groups)  # with few queries, the threads divide the codes too
    heaps = np.full((len(asked), shares, width), NO_MATCH)
    heaps[:, 0, width - best.shape[1] :] = best.numpy()[:, ::-1]  # descending order is a heap
    height, length = -(-groups // threads) * LANES, -(-len(codes) // shares)

    scan = _scan if len(asked) > _FEW else _scan_singly

    def run(tasks: slice) -> None:
        for band, share in (divmod(task, shares) for task in range(tasks.start, tasks.stop)):
            rows = slice(band * height, (band + 1) * height)
            own = slice(share * length, (share + 1) * length)
            scan(asked[rows], stored[own], names[own], heaps[rows], share)

    in_threads(run, -(-len(asked) // height) * shares, grain=1)
    merged = heaps.reshape(len(asked), -1)
    merged.sort(1)
    return torch.from_numpy(merged[:, :width])


@numba.njit(nogil=True, cache=True)
def _scan(queries: Array, codes: Array, keys: Array, heaps: Array, share: int) -> None:
    """Queries get 128 added to each byte, for `add_dots`; the codes' norms make up for it."""
    groups, words = -(-len(queries) // LANES), queries.shape[1] // 4
    lanes, bounds = aligned(groups * words * LANES, int32), aligned(groups * LANES, int32)
    own_norms, norms = np.empty(len(queries), int32), np.empty(BLOCK, int32)
    packed, found = codes.view(int32), aligned(LANES, int32)
    bounds[:] = -(1 << 31)  # of a distance less the query's norm; spare lanes match nothing
    for query in range(len(queries)):
        group, lane = divmod(query, LANES)
        for word, value in enumerate(queries[query].view(int32)):
            lanes[(group * words + word) * LANES + lane] = value ^ SIGNS
        own_norms[query] = shifted_norm(queries[query], 0)
        bounds[query] = (heaps[query, share, 0] >> KEY_BITS) - own_norms[query]
    for first in range(0, len(codes), BLOCK):
        last = min(first + BLOCK, len(codes)) - 1
        for code in range(first, last + 1):
            norms[code - first] = shifted_norm(codes[code], 256)
        for group in range(groups):
            for start in range(first, last + 1, 4):
                a, b, c, d = _measure(lanes, group, packed, norms, start, last)
                bound = load(bounds, group * LANES, LANES)
                if count_of(min(min(a, b), min(c, d)) > bound) == LANES:
                    continue
                for code, apart in enumerate((a, b, c, d), start):
                    if code > last or count_of(apart > bound) == LANES:
                        continue
                    store(found, 0, apart)
                    for query in range(group * LANES, (group + 1) * LANES):
                        if found[uint64(query % LANES)] <= bounds[uint64(query)]:
                            squared = found[query % LANES] + own_norms[query]
                            bounds[query] = _offer(heaps[query, share], squared, keys[code])
                            bounds[query] -= own_norms[query]


@numba.njit(inline="always")
def _measure(lanes: Array, group: int, codes: Array, norms: Array, start: int, last: int) -> Any:
    """From a group of queries to four codes: squared distances, less the queries' norms."""
    i, j = uint64(start), uint64(min(start + 1, last))
    k, m = uint64(min(start + 2, last)), uint64(min(start + 3, last))
    a = b = c = d = filled(int32(0), LANES)
    for word in range(codes.shape[1]):
        own = load(lanes, (group * codes.shape[1] + word) * LANES, LANES)
        a = add_dots(a, own, filled(codes[i, word], LANES))
        b = add_dots(b, own, filled(codes[j, word], LANES))
        c = add_dots(c, own, filled(codes[k, word], LANES))
        d = add_dots(d, own, filled(codes[m, word], LANES))
    size = uint64(BLOCK)
    a, b = norms[i % size] - a - a, norms[j % size] - b - b
    return a, b, norms[k % size] - c - c, norms[m % size] - d - d


@numba.njit(nogil=True, cache=True)
def _scan_singly(queries: Array, codes: Array, keys: Array, heaps: Array, share: int) -> None:
    for query in range(len(queries)):
        own, heap = queries[query].astype(np.int16), heaps[query, share]
        bound = heap[0] >> KEY_BITS
        for code in range(len(codes)):
            squared = int32(0)
            for column in range(len(own)):
                apart = np.int16(codes[code, column] - own[column])
                squared = int32(squared + apart * apart)
            if squared <= bound:
                bound = _offer(heap, squared, keys[code])


@numba.njit
def _offer(heap: Array, squared: int32, key: int) -> int:
    """Takes a match in place of the worst, if it is better. Returns the worst's distance."""
    match, parent, last = np.int64(squared) << KEY_BITS | key, 0, len(heap) - 1
    if match < heap[0]:
        while 2 * parent < last:
            left = 2 * parent + 1
            child = left + (heap[uint64(min(left + 1, last))] > heap[uint64(left)])
            if heap[uint64(child)] <= match:
                break
            heap[uint64(parent)], parent = heap[uint64(child)], child
        heap[uint64(parent)] = match
    return heap[0] >> KEY_BITS
