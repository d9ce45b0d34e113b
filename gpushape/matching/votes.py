"""Each of a piece's windows votes for the shapes whose windows are nearest to it."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.descriptors.windows import ROUNDING
from gpushape.matching.nearest import KEY_BITS, merge_nearest

_WHOLE_VOTE = 1 << 16  # votes are integers, so that their sums are the same on every device


@accelerated("votes", lambda queries, codes, *_: 3e-10 * len(queries) * len(codes), ("cpu",))
def merge_windows(queries: Tensor, codes: Tensor, keys: Tensor, best: Tensor, k: int) -> Tensor:
    """`merge_nearest` for windows' codes, which are so short that its CPU kernel is slow."""
    return merge_nearest(queries, codes, keys, best, k)


def nearest_window(queries: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """For each query, the least squared distance from a code, and that code's row."""
    rows = torch.arange(len(codes), device=codes.device)
    return _split(merge_windows(queries, codes, rows, rows.new_empty(len(queries), 0), 1)[:, 0])


def elected(nearest: Tensor, count: int) -> Tensor:
    """From each window's matches [W,K], the keys with most votes, up to so many.

    A vote counts by its lead over the window's last match, so a window that fits anything has none.
    """
    squares, keys = _split(nearest)
    squares = squares.double() + ROUNDING
    votes = ((squares[:, -1:] / squares).log().square() * _WHOLE_VOTE).long()
    keys, places = keys.flatten().unique(return_inverse=True)
    tally = torch.zeros_like(keys).index_add_(0, places, votes.flatten())
    return keys[tally.argsort(descending=True, stable=True)[:count]]


def _split(matches: Tensor) -> tuple[Tensor, Tensor]:
    return matches >> KEY_BITS, matches & ((1 << KEY_BITS) - 1)
