"""Scoring candidates on the CPU by counting, which vectorises where sorting does not."""

import numba
import numpy as np
import torch
from numpy import int32
from torch import Tensor

from gpushape.compute.threads import in_threads

Array = np.ndarray


def count_hits(
    matrices: Tensor,
    candidates: Tensor,
    total: Tensor,
    queries: Tensor,
    mates: Tensor,
    window: Tensor,
) -> Tensor:
    source, rows, sums = (x.contiguous().numpy() for x in (matrices, candidates, total))
    asked, own, sizes = (x.contiguous().numpy() for x in (queries, mates, window))
    hits = np.zeros(len(rows), np.int64)

    def run(tile: slice) -> None:
        _count(source, rows[tile], sums, asked, own, sizes, hits[tile])

    in_threads(run, len(rows), grain=4)
    return torch.from_numpy(hits)


@numba.njit(nogil=True, cache=True)
def _count(
    matrices: Array,
    candidates: Array,
    total: Array,
    queries: Array,
    mates: Array,
    window: Array,
    hits: Array,
) -> None:
    summed, values = np.empty(total.shape[1], int32), np.empty(mates.shape[1], int32)
    for row in range(len(queries)):
        for candidate in range(len(candidates)):
            added = matrices[candidates[candidate], queries[row]]
            for j in range(len(summed)):
                summed[j] = total[row, j] + added[j]
            undecided = 0
            for mate in mates[row]:
                values[undecided] = summed[mate]
                undecided += mate >= 0
            # As in quickselect: ranking one mate settles all those on one side of it.
            while undecided:
                pivot, rank = values[undecided // 2], int32(0)
                for j in range(len(summed)):
                    rank = int32(rank + (summed[j] <= pivot))
                inside, left = rank <= window[row], 0
                for value in values[:undecided]:
                    values[left] = value
                    left += value > pivot if inside else value < pivot
                hits[candidate] += inside * (undecided - left)
                undecided = left
