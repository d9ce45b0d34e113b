"""Tracing on the CPU: the same cracks and successors, followed one by one."""

import numba
import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from torch import Tensor

from gpushape.compute.ragged import Ragged
from gpushape.compute.threads import in_threads
from gpushape.geometry.rings import NOISE, Found
from gpushape.geometry.trace import Loops

Array = np.ndarray


def find_loops(pixels: Tensor, sizes: Tensor, whole: bool) -> Loops:
    flat, shapes = pixels.view(torch.uint8).numpy(), sizes.numpy()
    starts = np.concatenate([[0], shapes.prod(1).cumsum()])
    measures = np.zeros((len(shapes), 5), np.int64)
    tiles: dict[int, tuple[Array, Array, Array]] = {}

    def run(tile: slice) -> None:
        bits = np.packbits(flat[starts[tile.start] : starts[tile.stop]], bitorder="little")
        words = np.append(bits, np.zeros(-len(bits) % 8, np.uint8)).view(np.int64)
        tiles[tile.start] = _trace(words, shapes[tile], whole, tile.start, measures[tile])

    in_threads(run, len(shapes), grain=16)
    columns = zip(*(tiles[start] for start in sorted(tiles)), strict=True)
    main, others, rings = (torch.from_numpy(np.concatenate(column)) for column in columns)
    counts, area, holes, parts, touches = torch.from_numpy(measures).T.contiguous()
    lengths, owners, enclosed = rings.T.contiguous()
    found = Found(Ragged(lengths, others), owners, enclosed)
    return Loops(Ragged(counts, main), found, area, holes, parts, touches.bool())


@numba.njit(nogil=True, cache=True)
def _trace(
    words: Array, shapes: Array, whole: bool, first_item: int, measures: Array
) -> tuple[Array, Array, Array]:
    """Fills `measures`. Returns the main loops' vertices, the others', and a row for each other."""
    main, others = np.empty((0, 2), np.float32), np.empty((0, 2), np.float32)
    rings = np.empty((0, 3), np.int64)
    main_used = others_used = ring_count = first_bit = 0
    for item in range(len(shapes)):
        height, width = shapes[item, 0], shapes[item, 1]
        x, y = _cracks(words, first_bit, height, width)
        first_bit += height * width
        if len(x) == 0:
            continue
        successor = _successors(x, y)
        outer, enclosed, chosen = _loops(x, successor)
        for first in range(len(x)):
            if not enclosed[first]:
                continue
            large = abs(enclosed[first]) * NOISE >= enclosed[chosen]
            measures[item, 3] += large and enclosed[first] > 0
            in_large = enclosed[outer[first]] * NOISE >= enclosed[chosen]
            if not (in_large if whole else outer[first] == chosen):
                continue
            measures[item, 1] += enclosed[first]
            if first == chosen:
                main = _with_room(main, main_used, 3 * len(x))
                count, touches = _walk(x, y, successor, first, height, width, main[main_used:])
                measures[item, 0], main_used = count, main_used + count
            elif large:
                others = _with_room(others, others_used, 3 * len(x))
                count, touches = _walk(x, y, successor, first, height, width, others[others_used:])
                rings = _with_room(rings, ring_count, 1)
                rings[ring_count, 0], rings[ring_count, 1] = count, first_item + item
                rings[ring_count, 2] = enclosed[first]
                others_used, ring_count = others_used + count, ring_count + 1
                measures[item, 2] += enclosed[first] < 0
            else:
                continue
            measures[item, 4] |= touches
    return main[:main_used], others[:others_used], rings[:ring_count]


@numba.njit
def _with_room(rows: Array, used: int, more: int) -> Array:
    if used + more <= len(rows):
        return rows
    grown = np.empty((2 * (used + more), rows.shape[1]), rows.dtype)
    source, target = rows.reshape(-1), grown.reshape(-1)
    for cell in range(used * rows.shape[1]):
        target[cell] = source[cell]
    return grown


@numba.njit
def _walk(
    x: Array, y: Array, successor: Array, first: int, height: int, width: int, vertices: Array
) -> tuple[int, bool]:
    """Writes one loop's vertices, and returns how many, and whether it touches the frame."""
    crack, used, touches = successor[first], 0, False
    while True:
        here, row, there = x[crack], y[crack], x[successor[crack]]
        touches |= (here == 0) | (here == width) | (row == 0) | (row == height - 1)
        onward, line = 0.5 if there > here else -0.5, row + (crack & 1) - 0.5
        vertices[used, 0], vertices[used, 1] = here - 0.5, row
        vertices[used + 1, 0], vertices[used + 1, 1] = here - 0.5 + onward, line
        vertices[used + 2, 0], vertices[used + 2, 1] = there - 0.5 - onward, line
        used += 1 + min(abs(there - here), 2)  # keeps only the distinct ones
        if crack == first:
            return used, touches
        crack = successor[crack]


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
def _loops(x: Array, successor: Array) -> tuple[Array, Array, int]:
    """Each crack's outer loop, each loop's area, and the largest loop, all by first cracks."""
    outer = np.full(len(x), -1, np.int32)
    enclosed = np.zeros(len(x), np.int32)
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
    return outer, enclosed, chosen
