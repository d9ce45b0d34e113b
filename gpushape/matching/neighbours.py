"""The nearest codes to each of many."""

from typing import NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from gpushape.matching.nearest import Nearest


class Neighbours(NamedTuple):
    rows: Tensor  # int64 [N,K], nearest first
    distances: Tensor  # float32 [N,K]
    recall: float


def neighbours_within(codes: Tensor, k: int) -> Neighbours:
    """For each of int8 [N,D], the `k` nearest others."""
    rows, distances, recall = neighbours_between(codes, codes, k + 1)
    own = torch.arange(len(codes), device=codes.device)[:, None]
    after_own = (rows == own).cumsum(1)[:, :-1].bool()
    rows, distances = (x[:, 1:].where(after_own, x[:, :-1]) for x in (rows, distances))
    return Neighbours(rows, distances, recall)


def neighbours_between(queries: Tensor, codes: Tensor, k: int) -> Neighbours:
    """For each of int8 [M,D], the `k` nearest of [N,D]. Equal codes are searched once."""
    k = min(k, len(codes))
    if not (k and len(queries)):
        none = torch.empty(len(queries), k, device=queries.device)
        return Neighbours(none.long(), none.float(), 1.0)
    theirs = _Twins.of(codes)
    ours = theirs if queries is codes else _Twins.of(queries)
    nearest = Nearest(queries[ours.firsts], k)
    nearest.scan(codes[theirs.firsts], torch.arange(len(theirs.firsts), device=codes.device))
    distances, kinds = nearest.result()
    rows, column = theirs.members(kinds, k)
    return Neighbours(rows[ours.kinds], distances.gather(1, column)[ours.kinds], 1.0)


class _Twins(NamedTuple):
    """Rows with equal codes are of one kind. Kinds are numbered in order of appearance."""

    firsts: Tensor  # int64 [kinds]
    kinds: Tensor  # int64 [N]

    @classmethod
    def of(cls, codes: Tensor) -> "_Twins":
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, codes.cpu().numpy()), np.uint64)
        _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(*torch.from_numpy(first[inverse]).to(codes.device).unique(return_inverse=True))

    def members(self, kinds: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The first `k` rows of each list of kinds [M,≤k], and the columns that they come from."""
        sizes = self.kinds.bincount()
        ends = sizes[kinds].cumsum(1)
        places = torch.arange(k, device=kinds.device).repeat(len(kinds), 1)
        column = torch.searchsorted(ends, places, right=True)
        places += (sizes.cumsum(0)[kinds] - ends).gather(1, column)
        return self.kinds.argsort(stable=True)[places], column
