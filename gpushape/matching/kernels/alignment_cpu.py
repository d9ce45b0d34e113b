"""Alignment on the CPU: an int8 product, then the recurrence with pairs along the vector lanes."""

import numba
import numpy as np
import torch
from numpy import int16, int32
from torch import Tensor

from gpushape.compute.products import inner_products
from gpushape.compute.threads import in_threads
from gpushape.matching.alignment import COST_SHIFT, FULL_GAIN, Band
from gpushape.matching.kernels.nearest_cpu import squared_norm

Array = np.ndarray
LANES = 32


def best_gains(a: Tensor, b: Tensor, candidates: Tensor, band: Band) -> Tensor:
    (count, sides, n, depth), width = a.shape, candidates.shape[1]
    blocks = -(-width // LANES)
    queries, gallery = a.contiguous().numpy().reshape(count, -1, depth), b.contiguous().numpy()
    chosen = np.pad(candidates.numpy(), ((0, 0), (0, -width % LANES))).reshape(count, -1, LANES)
    shifts = np.array(band.shifts(n))
    best = np.zeros((count, blocks, LANES), int32)

    def run(tasks: slice) -> None:
        lanes, norms = np.empty((n * LANES, depth), np.int8), np.empty(n * LANES, int32)
        gains = np.empty((sides * n, n * LANES), np.uint8)
        loaded = b""
        for task in range(tasks.start, tasks.stop):
            block, query = divmod(task, count)  # in this order, all pairs reuse a loaded block
            if loaded != (wanted := chosen[query, block].tobytes()):
                _interleave(gallery, chosen[query, block], lanes, norms)
                loaded = wanted
            products = inner_products(torch.from_numpy(queries[query]), torch.from_numpy(lanes))
            _to_gains(products.numpy(), queries[query], norms, gains)
            _recur(gains, shifts, band.width, best[query, block])

    in_threads(run, count * blocks, grain=2)
    return torch.from_numpy(best).flatten(1)[:, :width]


@numba.njit(nogil=True, cache=True)
def _interleave(gallery: Array, chosen: Array, lanes: Array, norms: Array) -> None:
    """Lay the chosen outlines out as [n·LANES,D], point by point."""
    for lane in range(LANES):
        for j in range(gallery.shape[1]):
            source, target = gallery[chosen[lane], j], lanes[j * LANES + lane]
            for feature in range(len(source)):
                target[feature] = source[feature]
            norms[j * LANES + lane] = squared_norm(source)


@numba.njit(nogil=True, cache=True)
def _to_gains(products: Array, query: Array, norms: Array, gains: Array) -> None:
    for i in range(len(gains)):
        norm = squared_norm(query[i])
        for cell in range(len(norms)):
            cost = int32(int32(norm + norms[cell] - 2 * products[i, cell]) >> COST_SHIFT)
            gains[i, cell] = FULL_GAIN - min(cost, int32(FULL_GAIN))


@numba.njit(nogil=True, cache=True)
def _recur(gains: Array, shifts: Array, width: int, best: Array) -> None:
    n, cells = gains.shape[1] // LANES, (2 * width + 1) * LANES
    row, diagonal = np.empty(cells + LANES, int16), np.empty(cells, int16)
    for side in range(len(gains) // n):
        for shift in shifts:
            for cell in range(len(row)):
                row[cell] = 0
            for i in range(n):
                # The band's columns inside the table; they may wrap around its end once.
                first, stop = max(i - width, 0), min(i + width + 1, n)
                column, offset = (first + shift) % n, (first - i + width) * LANES
                total = (stop - first) * LANES
                unwrapped = min(total, (n - column) * LANES)
                line = gains[side * n + (i - shift) % n]
                above, target, source = row[offset:], diagonal[offset:], line[column * LANES :]
                for cell in range(unwrapped):
                    target[cell] = max(int16(above[cell] + source[cell]), above[cell + LANES])
                again, rest = above[unwrapped:], target[unwrapped:]
                for cell in range(total - unwrapped):
                    rest[cell] = max(int16(again[cell] + line[cell]), again[cell + LANES])
                for lane in range(LANES):
                    above[lane] = target[lane]
                for cell in range(total - LANES):
                    above[cell + LANES] = max(above[cell], target[cell + LANES])
            for lane in range(LANES):
                best[lane] = max(best[lane], row[width * LANES + lane])
