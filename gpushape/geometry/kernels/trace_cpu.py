"""Tracing on the CPU: the same successors, followed one by one.

Indices are unsigned, since Numba checks signed ones for counting from the end.
"""

from typing import Any

import numba
import numpy as np
import torch
from numpy import uint32, uint64
from torch import Tensor

from gpushape.compute.ragged import Ragged
from gpushape.geometry.cracks import LOW_HALF
from gpushape.geometry.rings import NOISE, Found
from gpushape.geometry.trace import Loops

Array = np.ndarray
UNSEEN = 0xFFFFFFFF


def find_loops(sizes: Tensor, cracks: Ragged[Tensor], whole: bool, noise: bool = False) -> Loops:
    measures = np.zeros((5, len(sizes)), np.int64)
    given = sizes.numpy(), cracks.counts.numpy(), cracks.values.numpy()
    main, others, rings = _trace(*given, whole, noise, measures)
    counts, area, holes, parts = map(torch.from_numpy, measures[:4])
    lengths, owners, enclosed = map(torch.from_numpy, rings.T.copy())
    found = Found(Ragged(lengths, torch.from_numpy(others)), owners, enclosed)
    touches = torch.from_numpy(measures[4] > 0)
    return Loops(Ragged(counts, torch.from_numpy(main)), found, area, holes, parts, touches)


@numba.njit(nogil=True, cache=True)
def _trace(
    sizes: Array, counts: Array, every_crack: Array, whole: bool, noise: bool, measures: Array
) -> tuple[Array, Array, Array]:
    """Fills `measures`. Returns the main loops' vertices, the others', and a row for each other."""
    # Room for the most that there can be. What is not written costs nothing.
    main = np.empty((3 * len(every_crack), 2), np.float32)
    others, rings = np.empty_like(main), np.empty((len(every_crack) // 2, 3), np.int64)
    main_used = others_used = ring_count = start = 0
    for item in range(len(sizes)):
        cracks, start = every_crack[start : start + counts[item]], start + counts[item]
        height, width = sizes[item, 0], sizes[item, 1]
        order, bounds, outer, enclosed, chosen = _loops(cracks, _successors(cracks))
        for loop in range(len(enclosed)):
            large = abs(enclosed[loop]) * NOISE >= enclosed[chosen]
            measures[3, item] += large and enclosed[loop] > 0
            in_large = enclosed[outer[loop]] * NOISE >= enclosed[chosen]
            if not (in_large or noise if whole else outer[loop] == chosen):
                continue
            measures[1, item] += enclosed[loop]
            if not (large or noise):
                continue
            vertices = main[main_used:] if loop == chosen else others[others_used:]
            count, touches = _walk(
                cracks, order[bounds[loop] : bounds[loop + 1]], height, width, vertices
            )
            measures[4, item] |= touches
            if loop == chosen:
                measures[0, item], main_used = count, main_used + count
            else:
                rings[ring_count, 0], rings[ring_count, 1] = count, item
                rings[ring_count, 2] = enclosed[loop]
                others_used, ring_count = others_used + count, ring_count + 1
                measures[2, item] += large and enclosed[loop] < 0
    return main[:main_used], others[:others_used], rings[:ring_count]


@numba.njit(nogil=True, cache=True)
def _successors(cracks: Array) -> Array:
    """Merge the cracks' top and bottom tips in reading order, and pair them off."""
    successor = np.empty(len(cracks), uint32)
    top = bottom = 0
    for _ in range(len(cracks)):
        if top + 1 < len(cracks) and _tip(cracks, top + 1, 0) <= _tip(cracks, bottom, 1):
            leaving, entering, top = top + (top & 1), top + 1 - (top & 1), top + 2
        elif top == len(cracks) or _tip(cracks, bottom + 1, 1) < _tip(cracks, top, 0):
            leaving, entering, bottom = bottom + 1 - (bottom & 1), bottom + (bottom & 1), bottom + 2
        else:  # the usual case: the outline goes on to the next row
            leaving, entering = (bottom, top) if top & 1 else (top, bottom)
            top, bottom = top + 1, bottom + 1
        successor[uint64(leaving)] = entering
    return successor


@numba.njit(inline="always")
def _tip(cracks: Array, crack: int, below: int) -> int:
    return 2 * (cracks[uint64(crack)] + (below << 32)) + (crack & 1)


@numba.njit(nogil=True, cache=True)
def _loops(cracks: Array, successor: Array) -> tuple[Array, Array, Array, Array, int]:
    """The cracks loop after loop, and those loops' bounds, outer loops and areas, and the largest.

    A loop ends with its first crack.
    """
    order, outer_of = np.empty_like(successor), np.full(len(cracks), UNSEEN, uint32)
    bounds = np.empty(len(cracks) // 2 + 1, np.int32)
    outer, enclosed = np.empty_like(bounds), np.empty_like(bounds)
    bounds[0] = loops = placed = chosen = first = 0
    while placed < len(cracks):
        while outer_of[uint64(first)] != UNSEEN:
            first += 1
        # A hole's first crack is a right end, and that run's left end bounds the same object.
        owner, crack, area = outer_of[first - 1] if first & 1 else loops, uint32(first), 0
        while True:
            crack = successor[crack]
            order[uint64(placed)], outer_of[crack], placed = crack, owner, placed + 1
            area += (cracks[crack] & LOW_HALF) * (2 * np.int64(crack & 1) - 1)
            if crack == first:
                break
        bounds[loops + 1], outer[loops], enclosed[loops] = placed, owner, area
        chosen, loops = loops if area > enclosed[chosen] else chosen, loops + 1
    return order, bounds, outer, enclosed[:loops], chosen


@numba.njit(nogil=True, cache=True)
def _walk(cracks: Array, loop: Array, height: int, width: int, vertices: Array) -> tuple[Any, bool]:
    """Writes one loop's vertices, and returns how many, and whether it touches the frame."""
    flat, used, touches = vertices.reshape(-1), uint64(0), False
    for step in range(len(loop)):
        crack, following = loop[step], loop[uint64(step + 1 if step + 1 < len(loop) else 0)]
        here, row = cracks[crack] & LOW_HALF, cracks[crack] >> 32
        there = cracks[following] & LOW_HALF
        touches |= (here == 0) | (here == width) | (row == 0) | (row == height - 1)
        rightward, line = np.int64(there > here), row + np.int64(crack & 1) - 0.5
        flat[used], flat[used + uint64(1)] = here - 0.5, row
        flat[used + uint64(2)], flat[used + uint64(3)] = here - 1 + rightward, line
        flat[used + uint64(4)], flat[used + uint64(5)] = there - rightward, line
        used += uint64(2 + 2 * min(abs(there - here), 2))  # keeps only the distinct ones
    return np.int64(used) // 2, touches
