"""Each of a piece's windows votes for the shapes whose windows are nearest to it."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.descriptors.windows import ROUNDING, Windows
from gpushape.matching.nearest import KEY_BITS, merge_nearest

_RESOLUTION = 1 << 20  # votes are integers, so that the order of adding them does not matter


@accelerated("votes", lambda queries, codes, *_: 4e-9 * len(queries) * len(codes), ("cpu",))
def merge_windows(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    """`merge_nearest` for windows' codes, which are short enough for a kernel of their own."""
    return merge_nearest(queries, codes, keys, best, k)


def nearest_window(queries: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """For each query, the least squared distance from a code, and that code's row."""
    rows = torch.arange(len(codes), device=codes.device)
    return _split(merge_windows(queries, codes, rows, rows.new_empty(len(queries), 0), 1)[:, 0])


def elected(windows: Windows, nearest: Tensor, count: int) -> Tensor:
    """From each window's matches [W,K], the keys with most votes, up to so many.

    A vote counts by the window's size, by the match's nearness, and by its lead over the last
    match, so a window that fits anything has no say.
    """
    squares, keys = _split(nearest)
    squares = squares.double() + ROUNDING
    votes = (squares[:, -1:] / squares).log() / squares * windows.axes.abs()[:, None]
    keys, places = keys.flatten().unique(return_inverse=True)
    tally = torch.zeros_like(keys).index_add_(0, places, (votes * _RESOLUTION).long().flatten())
    return keys[tally.argsort(descending=True, stable=True)[:count]]


def _split(matches: Tensor) -> tuple[Tensor, Tensor]:
    return matches >> KEY_BITS, matches & ((1 << KEY_BITS) - 1)
