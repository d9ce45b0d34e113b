"""The nearest codes to each of many: exactly for a few, and from an inverted file for the rest."""

from typing import NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from gpushape.matching.cells import Cells, nearest_rows, sample

RECALL = 0.972  # a sample sets how many cells a query visits, so as to find this share
_SAMPLE = 1000
# A query scans at least about this many codes, which is cheap, and all if there are under twice as
# many. A GPU scans millions before cells repay their launches.
_LEAST_SCANNED = {"cpu": 1 << 15, "cuda": 1 << 20}
_FEWEST_QUERIES = 8 * _SAMPLE  # fewer do not repay the sorting into cells


class Neighbours(NamedTuple):
    rows: Tensor  # int64 [M,K], nearest first
    distances: Tensor  # float32 [M,K]
    recall: float  # the share of the true neighbours found, in a sample; 1 if the search was exact

    def without(self, own: Tensor) -> "Neighbours":
        """Each list less the row `own` [M] or, if it lacks that, less its last."""
        past = (self.rows == own[:, None]).cumsum(1, dtype=torch.int8)[:, :-1].bool()
        rows, distances = (x[:, 1:].where(past, x[:, :-1]) for x in (self.rows, self.distances))
        return Neighbours(rows, distances, self.recall)


def neighbours_within(codes: Tensor, k: int) -> Neighbours:
    """For each of int8 [N,D], the `k` nearest others."""
    own = torch.arange(len(codes), device=codes.device)
    return _search(codes, codes, k + 1, own=1).without(own)


def exact_neighbours(codes: Tensor, rows: Tensor, k: int) -> Neighbours:
    """The same for some rows [M] only, with none missed."""
    distances, found = nearest_rows(codes[rows], codes, k + 1)
    return Neighbours(found, distances, 1.0).without(rows)


def neighbours_between(queries: Tensor, codes: Tensor, k: int) -> Neighbours:
    """For each of int8 [M,D], the `k` nearest of [N,D]."""
    return _search(queries, codes, k, own=0)


def is_exact(queries: int, codes: int, device: torch.device) -> bool:
    return queries < _FEWEST_QUERIES or codes <= 2 * _least_scanned(device)


def _least_scanned(device: torch.device) -> int:
    return _LEAST_SCANNED["cuda" if device.type == "cuda" else "cpu"]


def _search(queries: Tensor, codes: Tensor, k: int, own: int) -> Neighbours:
    """Equal codes are searched once. The first `own` matches, a query itself, earn no recall."""
    k = min(k, len(codes))
    if not (k and len(queries)):
        none = torch.empty(len(queries), k, device=queries.device)
        return Neighbours(none.long(), none.float(), 1.0)
    theirs = Twins.of(codes)
    ours = theirs if queries is codes else Twins.of(queries)
    distinct = theirs.distinct(codes)
    asking, depth = distinct if ours is theirs else ours.distinct(queries), min(k, len(distinct))
    if is_exact(len(asking), len(distinct), codes.device):
        (distances, kinds), recall = nearest_rows(asking, distinct, depth), 1.0
    else:
        kinds, distances, recall = _through_cells(asking, distinct, depth, own)
    if len(distinct) < len(codes):
        kinds, column = theirs.members(kinds, k)
        distances = distances.gather(1, column)
    if len(asking) < len(queries):
        kinds, distances = kinds[ours.kinds], distances[ours.kinds]
    return Neighbours(kinds, distances, recall)


def _through_cells(queries: Tensor, codes: Tensor, k: int, own: int) -> Neighbours:
    """One sample chooses how many cells to visit, and another measures what that found."""
    cells, (choosing, checking) = Cells.of(codes), sample(len(queries), 2 * _SAMPLE, 1).chunk(2)
    truth = nearest_rows(queries[choosing], codes, k)[1][:, own:]
    slack = cells.slack_for(queries[choosing], truth, RECALL, _least_scanned(codes.device))
    distances, rows = cells.nearest(queries, k, slack)
    farthest = nearest_rows(queries[checking], codes, k)[0][:, -1:]
    return Neighbours(
        rows, distances, float((distances[checking, own:] <= farthest).double().mean())
    )


class Twins(NamedTuple):
    """Rows with equal codes are of one kind. Kinds are numbered in order of appearance."""

    firsts: Tensor  # int64 [kinds]
    kinds: Tensor  # int64 [N]

    @classmethod
    def of(cls, codes: Tensor) -> "Twins":
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, codes.cpu().numpy()), np.uint64)
        _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(*torch.from_numpy(first[inverse]).to(codes.device).unique(return_inverse=True))

    def distinct(self, codes: Tensor) -> Tensor:
        return codes if len(self.firsts) == len(codes) else codes[self.firsts]

    def members(self, kinds: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The first `k` rows of each list of kinds [M,≤k], and the columns that they come from."""
        sizes = self.kinds.bincount()
        ends = sizes[kinds].cumsum(1)
        places = torch.arange(k, device=kinds.device).repeat(len(kinds), 1)
        column = torch.searchsorted(ends, places, right=True)
        places += (sizes.cumsum(0)[kinds] - ends).gather(1, column)
        return self.kinds.argsort(stable=True)[places], column
