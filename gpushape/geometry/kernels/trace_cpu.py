"""Tracing on the CPU: the same cracks and successors, followed one by one."""

import numba
import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.geometry.trace import SPECK, Loops

Array = np.ndarray


def outer_loops(pixels: Tensor, sizes: Tensor) -> Loops:
    flat, shapes = pixels.view(torch.uint8).numpy(), sizes.numpy()
    starts = np.concatenate([[0], shapes.prod(1).cumsum()])
    measures = np.zeros((len(shapes), 5), np.int64)
    rings: dict[int, Array] = {}

    def run(tile: slice) -> None:
        bits = np.packbits(flat[starts[tile.start] : starts[tile.stop]], bitorder="little")
        words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view(np.int64)
        rings[tile.start] = _trace(words, shapes[tile], measures[tile])

    in_threads(run, len(shapes), grain=16)
    vertices = np.concatenate([rings[start] for start in sorted(rings)])
    counts, area, holes, parts, touches = torch.from_numpy(measures).T.contiguous()
    bounds = torch.cat([counts.new_zeros(1), counts.cumsum(0)])
    return Loops(torch.from_numpy(vertices), bounds, area, holes, parts, touches.bool())


@numba.njit(nogil=True, cache=True)
def _trace(words: Array, shapes: Array, measures: Array) -> Array:
    """Fill `measures` and return the rings' vertices, end to end."""
    vertices, used, first_bit = np.empty((0, 2), np.float32), 0, 0
    for item in range(len(shapes)):
        height, width = shapes[item, 0], shapes[item, 1]
        x, y = _cracks(words, first_bit, height, width)
        first_bit += height * width
        if len(x) == 0:
            continue
        successor = _successors(x, y)
        first = _choose_loop(x, successor, measures[item])
        if used + 3 * len(x) > len(vertices):
            grown = np.empty((2 * used + 3 * len(x), 2), np.float32)
            for vertex in range(used):
                grown[vertex, 0], grown[vertex, 1] = vertices[vertex, 0], vertices[vertex, 1]
            vertices = grown

        crack, ring_start, touches = successor[first], used, False
        while True:
            here, row, there = x[crack], y[crack], x[successor[crack]]
            touches |= (here == 0) | (here == width) | (row == 0) | (row == height - 1)
            onward, line = 0.5 if there > here else -0.5, row + (crack & 1) - 0.5
            vertices[used, 0], vertices[used, 1] = here - 0.5, row
            vertices[used + 1, 0], vertices[used + 1, 1] = here - 0.5 + onward, line
            vertices[used + 2, 0], vertices[used + 2, 1] = there - 0.5 - onward, line
            used += 1 + min(abs(there - here), 2)  # keeps only the distinct ones
            if crack == first:
                break
            crack = successor[crack]
        measures[item, 0], measures[item, 4] = used - ring_start, touches
    return vertices[:used]


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _cracks(words: Array, first: int, height: int, width: int) -> tuple[Array, Array]:
    """Of the mask that begins at bit `first`."""
    last, room = first + height * width, 8 * height
    while True:
        x, y, count = np.empty(room, np.int32), np.empty(room, np.int32), 0
        start, row, row_start = _next_bit(words, first, last, 0), 0, first
        while start < last and count < room:
            while start >= row_start + width:
                row, row_start = row + 1, row_start + width
            stop = _next_bit(words, start, row_start + width, -1)
            x[count], x[count + 1] = start - row_start, stop - row_start
            y[count] = y[count + 1] = row
            start, count = _next_bit(words, stop, last, 0), count + 2
        if start == last:
            return x[:count], y[:count]
        room = min(8 * room, height * (width // 2 + 1) * 2)


@numba.njit(inline="always")
def _next_bit(words: Array, start: int, stop: int, flip: int) -> int:
    """The first set bit from `start` on, or with `flip` -1 the first clear one; at most `stop`."""
    while start < stop:
        word = (words[start >> 6] ^ flip) >> (start & 63)
        if word:
            return min(start + trailing_zeros(word), stop)  # type: ignore[call-arg]
        start = (start | 63) + 1
    return stop


@numba.njit(nogil=True, cache=True)
def _successors(x: Array, y: Array) -> Array:
    """Merge the cracks' top and bottom tips in reading order, and pair them off."""
    successor = np.empty(len(x), np.int32)
    top, bottom, leaving, entering = 0, 0, 0, 0
    for tip in range(2 * len(x)):
        if top < len(x) and _key(x, y, top, 0) <= _key(x, y, bottom, 1):
            crack, leaves = top, top & 1 == 0
            top += 1
        else:
            crack, leaves = bottom, bottom & 1 == 1
            bottom += 1
        if leaves:
            leaving = crack
        else:
            entering = crack
        if tip & 1:
            successor[leaving] = entering
    return successor


@numba.njit(inline="always")
def _key(x: Array, y: Array, crack: int, below: int) -> int:
    return ((y[crack] + below) << 32) + 2 * x[crack] + (crack & 1)


@numba.njit(nogil=True, cache=True)
def _choose_loop(x: Array, successor: Array, measures: Array) -> int:
    """Return the first crack of the largest loop, and note its area, holes and parts."""
    outer = np.full(len(x), -1, np.int32)  # the first crack of the object's outer loop
    enclosed = np.zeros(len(x), np.int32)  # at each loop's first crack
    chosen = 0
    for first in range(len(x)):
        if outer[first] >= 0:
            continue
        owner, crack, area = outer[first - 1] if first & 1 else first, first, 0
        while outer[crack] < 0:
            outer[crack] = owner
            area += x[crack] if crack & 1 else -x[crack]
            crack = successor[crack]
        enclosed[first] = area
        if area > enclosed[chosen]:
            chosen = first
    for first in range(len(x)):
        if enclosed[first]:
            measures[1] += enclosed[first] * (outer[first] == chosen)
            measures[2] += enclosed[first] < 0 and outer[first] == chosen
            measures[3] += enclosed[first] * SPECK >= enclosed[chosen]
    return chosen
