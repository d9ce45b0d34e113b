"""Nearest codes on the CPU: products in cache-sized blocks, pruned by each query's heap."""

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.products import inner_products
from gpushape.compute.threads import in_threads
from gpushape.matching.nearest import KEY_BITS, NO_MATCH

Array = np.ndarray
BLOCK = 1 << 17  # products at a time
QUERIES = 128  # in a block
RUN = 128  # products that are passed over together


def merge_nearest(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    held = best.shape[1]
    heaps = np.full((len(queries), min(k, held + len(codes))), NO_MATCH)
    heaps[:, heaps.shape[1] - held :] = best.numpy()[:, ::-1]  # descending order is a heap
    query_norms, code_norms = _squared_norms(queries), _squared_norms(codes)
    names = keys.contiguous().numpy()

    def run(share: slice) -> None:
        for first in range(share.start, share.stop, QUERIES):
            rows = slice(first, min(first + QUERIES, share.stop))
            asked, width = queries[rows], BLOCK // (rows.stop - first)
            for start in range(0, len(codes), width):
                block = slice(start, start + width)
                products = inner_products(asked, codes[block]).numpy()
                _offer(products, query_norms[rows], code_norms[block], names[block], heaps[rows])

    in_threads(run, len(queries), grain=QUERIES // 2)
    heaps.sort(1)
    return torch.from_numpy(heaps)


def _squared_norms(codes: Tensor) -> Array:
    rows, norms = codes.contiguous().numpy(), np.empty(len(codes), int32)
    in_threads(lambda tile: _fill_norms(rows[tile], norms[tile]), len(rows), grain=1 << 15)
    return norms


@numba.njit(nogil=True, cache=True)
def _fill_norms(rows: Array, norms: Array) -> None:
    for row in range(len(rows)):
        norms[row] = squared_norm(rows[row])


@numba.njit
def squared_norm(row: Array) -> int32:
    total = int32(0)
    for column in range(len(row)):
        total = int32(total + row[column] * row[column])
    return total


@numba.njit(nogil=True, cache=True)
def _offer(products: Array, query_norms: Array, norms: Array, keys: Array, heaps: Array) -> None:
    for query in range(len(heaps)):
        heap = heaps[query]
        for start in range(0, len(norms), RUN):
            run, run_norms = products[query, start : start + RUN], norms[start : start + RUN]
            least = int32(1 << 30)
            for cell in range(len(run)):
                least = min(least, int32(run_norms[cell] - 2 * run[cell]))
            bound = (heap[0] >> KEY_BITS) - query_norms[query]
            if least > bound:
                continue
            for cell in range(len(run)):
                partial = run_norms[cell] - 2 * run[cell]
                if partial <= bound:
                    match = (partial + query_norms[query]) << KEY_BITS | keys[start + cell]
                    if match < heap[0]:
                        _replace_largest(heap, match)


@numba.njit
def _replace_largest(heap: Array, match: int) -> None:
    parent, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and heap[child + 1] > heap[child]:
            child += 1
        if heap[child] <= match:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = match
