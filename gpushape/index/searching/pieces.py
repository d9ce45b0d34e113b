"""A search with pieces: their windows vote for a shortlist, and each piece is laid on its own.

The stored shapes' windows are cut from their outlines as the scan goes, so nothing more is stored.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gpushape.compute.columns import Columns
from gpushape.compute.threads import map_in_threads
from gpushape.compute.tiling import tiled
from gpushape.descriptors.windows import Windows
from gpushape.errors import InputError
from gpushape.index.results import PieceResults
from gpushape.index.searching.queries import Queries
from gpushape.index.searching.scan import Ranking
from gpushape.index.searching.search import DEFAULT_K, Plan
from gpushape.index.storage.gallery import Allowed, Gallery, KeyedCodes, has_room
from gpushape.index.storage.segment import LiveSegment, Segment
from gpushape.index.storage.snapshot import Snapshot
from gpushape.index.team import Team
from gpushape.io.partial import pictures_of
from gpushape.matching.nearest import smallest
from gpushape.matching.placing import Piece, Placings
from gpushape.matching.votes import elected, merge_windows
from gpushape.methods.pieces import piece_invariance
from gpushape.options import Invariance

SHORTLIST = 32  # the fewest shapes that a piece is laid on
_VOTES = 8  # the fewest stored windows that each of a piece's votes for
_MOST_VOTES = 256
_PIECES_A_SCAN = 64
_CUTTING_BYTES, _KEPT_BYTES = 1 << 15, 1 << 12  # for a shape's windows

# A GPU cuts windows more slowly than it scans them, so it keeps them while it has room.
_resident: WeakKeyDictionary[Segment, tuple[Invariance, KeyedCodes]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Found(Columns):
    """One piece's matches."""

    keys: Tensor  # int64 [N]
    placings: Placings

    def nearest_first(self) -> "Found":
        by_key = self.keys.argsort()
        return self[by_key[self.placings.distances[by_key].argsort(stable=True)]]


@dataclass(frozen=True)
class _Ballots(Columns):
    matches: Tensor  # int64 [W,K]: each window's nearest, as `merge_nearest` packs them


def search_pieces(snapshot: Snapshot, team: Team, plan: Plan, queries: Queries) -> PieceResults:
    """Each query's matches, nearest first, with their poses."""
    if plan.rerank:
        raise InputError("a search with pieces cannot be re-ranked; leave out rerank")
    invariance = piece_invariance(plan.method, plan.model)
    shapes = queries.shapes
    pictures = pictures_of(queries.given, queries.metadata).to(shapes.device)
    pieces = [Piece.of(shapes[row], pictures[row], invariance) for row in range(len(shapes))]
    found = [own.to("cpu") for own in find(snapshot.gallery, team, plan, pieces)]
    ranking = Ranking.empty(0, torch.device("cpu"))
    if found:
        distances = pad_sequence([own.placings.distances for own in found], True, math.inf)
        ranking = Ranking(distances, pad_sequence([own.keys for own in found], True))
    poses = (own.placings.poses() for own in found)
    rows = [next(poses) if valid else [] for valid in queries.valid.tolist()]
    return PieceResults(**vars(queries.results(ranking, snapshot.catalogue)), poses=rows)


def find(gallery: Gallery, team: Team, plan: Plan, pieces: Sequence[Piece]) -> list[Found]:
    keys = torch.from_numpy(gallery.keys(plan.allowed)).to(gallery.device)
    limit = plan.k or (DEFAULT_K if plan.radius is None else len(keys))
    radius = math.inf if plan.radius is None else plan.radius

    def matches(pieces: Sequence[Piece], length: int) -> list[Found]:
        lists = [keys] * len(pieces)
        if length < len(keys):
            voted = _voted_for(gallery, team, plan.allowed, pieces, length)
            lists = [_filled(own, keys, length) for own in voted]

        def lay(row: slice) -> Found:
            own = lists[row.start].sort().values
            return Found(own, pieces[row.start].place(gallery.read(own))).nearest_first()

        rows = [slice(row, row + 1) for row in range(len(pieces))]
        found = map_in_threads(lay, rows) if keys.is_cpu else list(map(lay, rows))
        found = [own[own.placings.distances <= radius] for own in found]
        # While a radius takes in much of a shortlist, it may take in more.
        grows = (
            plan.radius is not None and not plan.shortlist and length < min(len(keys), 3 * limit)
        )
        if again := [row for row, own in enumerate(found) if grows and 3 * len(own) > length]:
            for row, more in zip(
                again, matches([pieces[r] for r in again], 8 * length), strict=True
            ):
                found[row] = more
        return [own[:limit] for own in found]

    first = limit if plan.radius is None else min(limit, DEFAULT_K)
    length = max(first, plan.shortlist or max(SHORTLIST, 3 * first))
    starts = range(0, len(pieces), _PIECES_A_SCAN)
    return [own for at in starts for own in matches(pieces[at : at + _PIECES_A_SCAN], length)]


def _voted_for(
    gallery: Gallery, team: Team, allowed: Allowed, pieces: Sequence[Piece], length: int
) -> list[Tensor]:
    windows = Windows.cat([piece.windows for piece in pieces])
    votes = min(max(_VOTES, length // 4), _MOST_VOTES)
    job = gallery, allowed, windows, votes, pieces[0].invariance
    found = [ballot.matches for ballot in team.map(_scan, [job] * team.size)]
    nearest = smallest(torch.cat(found, 1), votes)
    return [elected(own, length) for own in nearest.split([len(p.windows) for p in pieces])]


def _filled(chosen: Tensor, keys: Tensor, length: int) -> Tensor:
    """A long shortlist may outrun the votes."""
    spare = keys[:length]
    return torch.cat([chosen, spare[~torch.isin(spare, chosen)]])[:length]


def _scan(
    team: Team,
    gallery: Gallery,
    allowed: Allowed,
    windows: Windows,
    count: int,
    invariance: Invariance,
) -> _Ballots:
    """The stored windows that are nearest to each of these, by their shapes' keys."""
    shard = gallery.shard(team.rank, team.size)
    threads = torch.get_num_threads() if windows.codes.is_cpu else 1

    def scan(share: slice) -> Tensor:
        best = windows.owners.new_empty(len(windows), 0)
        for live in shard.segments:
            keys = live.keys() if allowed is None else live.keys()[allowed[live.keys()]]
            for run in _codes(shard, live, np.array_split(keys, threads)[share.start], invariance):
                best = merge_windows(windows.codes, run.codes, run.keys, best, count)
        return best

    return _Ballots(torch.cat(map_in_threads(scan, [slice(n, n + 1) for n in range(threads)]), 1))


def _codes(
    gallery: Gallery, live: LiveSegment, keys: np.ndarray, invariance: Invariance
) -> Iterator[KeyedCodes]:
    """The windows of some of a segment's shapes, in runs."""
    held = _resident.get(live.segment)
    if held is None or held[0] != invariance:
        if not (len(keys) and has_room(gallery.device, 2 * _KEPT_BYTES * live.record.rows)):
            return _cut(gallery, keys, invariance)
        every = _cut(gallery, live.segment.stored.keys, invariance)
        held = _resident[live.segment] = invariance, KeyedCodes.cat(list(every))
    if len(keys) == live.record.rows:
        return iter([held[1]])
    return iter([held[1][torch.isin(held[1].keys, torch.from_numpy(keys).to(gallery.device))]])


def _cut(gallery: Gallery, keys: np.ndarray, invariance: Invariance) -> Iterator[KeyedCodes]:
    def cut(tile: slice) -> KeyedCodes:
        windows = Windows.of_wholes(gallery.read(keys[tile]), invariance)
        return KeyedCodes(
            windows.codes, torch.from_numpy(keys[tile]).to(gallery.device)[windows.owners]
        )

    return tiled(cut, len(keys), _CUTTING_BYTES, gallery.device)
