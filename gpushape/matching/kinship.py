"""How large a collection's kinds are, judged without labels."""

from typing import NamedTuple

import torch
from torch import Tensor


def mutual_depths(nearest: Tensor, step: int = 1) -> Tensor:
    """Each shape's nearest [B,N,K], itself included -> how far down both lists each pair is found.

    A pair that only one side lists gets K. Only every `step`-th shape's pairs are given.
    """
    count, n, depth = nearest.shape
    theirs = nearest.gather(1, nearest[:, ::step].reshape(count, -1, 1).expand(-1, -1, depth))
    own = torch.arange(0, n, step).to(nearest)
    returned = theirs.view(count, len(own), depth, depth) == own[:, None, None]
    back = returned.byte().argmax(3).where(returned.any(3), depth)
    return back.maximum(torch.arange(depth).to(nearest))


class Kinds(NamedTuple):
    size: Tensor  # int64 [B]: the usual number of shapes of one kind, from 2 to K
    clarity: Tensor  # float64 [B]: 1 if each kind keeps to itself, and 0 if no more than by chance


def kinds(nearest: Tensor, step: int = 1) -> Kinds:
    """Among kinds of k shapes, the first k are mostly returned: each lists those that list it."""
    count, n, depth = nearest.shape
    if depth < 2:
        return Kinds(nearest.new_full((count,), 2), nearest.new_zeros(count).double())
    depths = mutual_depths(nearest, step)[..., 1:].flatten(1)
    found = depths.new_zeros(count, depth + 1).scatter_add_(1, depths, torch.ones_like(depths))
    listed = torch.arange(1, depth).to(nearest.device, torch.float64)
    returned, chance = found.cumsum(1)[:, 1:depth] / (-(-n // step) * listed), listed / n
    clarity, best = ((returned - chance) / (1 - chance)).max(1)
    return Kinds(best + 2, clarity)
