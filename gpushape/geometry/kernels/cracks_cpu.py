"""Cracks on the CPU: from pixels 64 at a time, and from runs by a merge and a counting sort.

Indices are unsigned, since Numba checks signed ones for counting from the end.
"""

import numba
import numpy as np
import torch
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import uint64
from torch import Tensor

from gpushape.compute.lanes import bits_of, load
from gpushape.compute.ragged import Ragged
from gpushape.geometry.arrays import MAX_PIXELS, Arrays, foreground

Array = np.ndarray
ONE = uint64(1)


def find_cracks(sizes: Tensor, masks: Arrays, first_item: int) -> Ragged[Tensor]:
    counts, cracks, used = np.zeros(sizes.shape[0], np.int64), np.empty(1 << 12, np.int64), 0
    for item, stack in enumerate([masks] if isinstance(masks, Tensor) else masks):
        if stack.dtype not in (torch.bool, torch.uint8) or stack.numel() > MAX_PIXELS:
            stack = foreground(stack, first_item + item)
        if (pixels := stack.numpy()).size:
            flat, (height, width) = pixels.ravel().view(np.uint8), pixels.shape[-2:]
            cracks, used = append_cracks(flat, height, width, counts[item:], cracks, used)
    return Ragged(torch.from_numpy(counts), torch.from_numpy(cracks[:used]))


def count_cracks(sizes: Tensor, runs: Ragged[Tensor]) -> Tensor:
    return torch.from_numpy(_count(sizes.numpy(), runs.bounds().numpy(), runs.values.numpy()))


def cracks_of_runs(sizes: Tensor, runs: Ragged[Tensor], counts: Tensor) -> Ragged[Tensor]:
    cracks = np.empty(int(counts.sum()), np.int64)
    _of_runs(sizes.numpy(), runs.bounds().numpy(), runs.values.numpy(), cracks)
    return Ragged(counts, torch.from_numpy(cracks))


@numba.njit(nogil=True, cache=True)
def append_cracks(
    pixels: Array, height: int, width: int, counts: Array, cracks: Array, used: int
) -> tuple[Array, int]:
    """Appends to `cracks`, or to a longer copy, those of masks of one size laid end to end."""
    for item in range(len(pixels) // (height * width)):
        mask, row, before = pixels[item * height * width :], 0, used
        while row < height:
            if used + width >= len(cracks):
                grown = np.empty(4 * (used + width), np.int64)
                for crack in range(used):
                    grown[crack] = cracks[crack]
                cracks = grown
            row, used = _of_rows(mask, row, height, width, cracks, used)
        counts[item] = used - before
    return cracks, used


@numba.njit(nogil=True, cache=True)
def _of_rows(
    pixels: Array, row: int, height: int, width: int, cracks: Array, used: int
) -> tuple[int, int]:
    """Goes on for as long as `cracks` is sure to have room for a row."""
    while row < height and used + width < len(cracks):
        left = uint64(0)  # the pixel before these
        for x in range(0, width, 64):
            at, within = row * width + x, ~uint64(0) >> uint64(max(x + 64 - width, 0))
            if at + 64 <= len(pixels):
                bits = ~bits_of(load(pixels, at, 64) == 0)
            else:
                bits = uint64(0)
                for bit in range(len(pixels) - at):
                    bits |= uint64(pixels[at + bit] != 0) << uint64(bit)
            changes, left = (bits ^ (bits << ONE | left)) & within, bits >> uint64(63)
            while changes:
                cracks[uint64(used)] = (row << 32) + x + np.int64(trailing_zeros(changes))  # type: ignore[call-arg]
                changes, used = changes & (changes - ONE), used + 1
        cracks[uint64(used)] = (row << 32) + width
        row, used = row + 1, used + (used & 1)  # a run that is still open ends with its row
    return row, used


@numba.njit(nogil=True, cache=True)
def _count(sizes: Array, bounds: Array, runs: Array) -> Array:
    counts = np.zeros(len(sizes), np.int64)
    for item in range(len(sizes)):
        stretches = _unlike_their_left(runs[bounds[item] : bounds[item + 1]], sizes[item, 0])
        for stretch in range(len(stretches)):
            counts[item] += stretches[stretch, 1] - stretches[stretch, 0]
    return counts


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _of_runs(sizes: Array, bounds: Array, runs: Array, cracks: Array) -> None:
    used = 0
    for item in range(len(sizes)):
        height = sizes[item, 0]
        stretches = _unlike_their_left(runs[bounds[item] : bounds[item + 1]], height)
        found, places = 0, np.zeros(height, np.int64)
        for stretch in range(len(stretches)):
            found += stretches[stretch, 1] - stretches[stretch, 0]
        by_column, found = np.empty(found, np.int64), 0
        for stretch in range(len(stretches)):
            start, stop = stretches[stretch, 0], stretches[stretch, 1]
            x, y = divmod(np.uint32(start), np.uint32(height))
            crack = (np.int64(y) << 32) + np.int64(x)
            for _ in range(stop - start):
                places[uint64(crack >> 32)] += 1
                by_column[uint64(found)], found, crack = crack, found + 1, crack + (1 << 32)
                crack += 1 - (height << 32) if crack >> 32 == height else 0
        for row in range(height):
            places[row], used = used, used + places[row]
        for crack in by_column:
            cracks[uint64(places[uint64(crack >> 32)])] = crack
            places[uint64(crack >> 32)] += 1


@numba.njit(nogil=True, cache=True)
def _unlike_their_left(ends: Array, height: int) -> Array:
    """[S,2], without the empty ones."""
    stretches, found = np.empty((len(ends), 2), np.int64), 0
    here = left = 0  # among the ends, and among the same moved a column on
    for _ in range(len(ends)):
        if _end(ends, here + 1) <= _end(ends, left) + height:
            start, stop, here = _end(ends, here), _end(ends, here + 1), here + 2
        elif _end(ends, left + 1) + height < _end(ends, here):
            start, stop, left = _end(ends, left) + height, _end(ends, left + 1) + height, left + 2
        else:
            own, moved = _end(ends, here), _end(ends, left) + height
            start, stop, here, left = min(own, moved), max(own, moved), here + 1, left + 1
        stretches[uint64(found), 0], stretches[uint64(found), 1] = start, stop
        found += start < stop
    return stretches[:found]


@numba.njit(inline="always")
def _end(ends: Array, nth: int) -> int:
    return ends[uint64(nth)] if nth < len(ends) else 1 << 62
