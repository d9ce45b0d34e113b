"""The shapes that LCDP diffuses over for a query: its matches, and the matches' own neighbours."""

import torch
from torch import Tensor

from gpushape.index.searching.scan import nearest_codes
from gpushape.index.storage.gallery import Allowed, Gallery
from gpushape.methods.fast import Fast

_SEEDS = (10, 25)  # in each round, how many of the best so far bring in their neighbours
_DEPTH = 40  # neighbours of each seed
_OWN_PACE = 0.4  # the query's tenth match ranks with a seed's fourth neighbour


def widened(gallery: Gallery, coder: Fast, keys: Tensor, allowed: Allowed) -> Tensor:
    """Matches [M,K], best first -> as many keys, with the worst replaced by such neighbours.

    Diffusion can then reach shapes that are far from the query but linked to it.
    """
    width = keys.shape[1]
    rank = (torch.arange(width, device=keys.device) * _OWN_PACE).expand_as(keys)
    for count in _SEEDS:
        seeds, places = keys[:, :count].unique(return_inverse=True)
        theirs = nearest_codes(gallery, coder, gallery.read(seeds), _DEPTH, allowed).keys[places]
        depth = torch.arange(1.0, theirs.shape[2] + 1, device=keys.device).expand_as(theirs)
        rank, order = torch.cat([rank, depth.flatten(1)], 1).sort(stable=True)
        keys = torch.cat([keys, theirs.flatten(1)], 1).gather(1, order)
        best = _repeats(keys).argsort(stable=True)[:, :width]
        keys, rank = keys.gather(1, best), rank.gather(1, best)
    return keys


def _repeats(keys: Tensor) -> Tensor:
    """uint8 [M,K]: 1 where a key has already come in its row."""
    ordered, order = keys.sort(stable=True)
    again = torch.nn.functional.pad((ordered.diff() == 0).byte(), (1, 0))
    return again.scatter(1, order, again.clone())
