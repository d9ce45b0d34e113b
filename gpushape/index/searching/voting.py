"""The first stage of a search with pieces, which goes over every stored shape's windows.

They are cut from the outlines as the scan goes, so an index stores nothing for them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.threads import map_in_threads
from gpushape.compute.tiling import tiled
from gpushape.descriptors.windows import Windows
from gpushape.index.storage.gallery import Allowed, Gallery, KeyedCodes, has_room
from gpushape.index.storage.segment import LiveSegment, Segment
from gpushape.index.team import Team
from gpushape.matching.nearest import smallest
from gpushape.matching.placing import Piece
from gpushape.matching.votes import elected, merge_windows
from gpushape.options import Invariance

_PLACES_A_VOTE = 16  # a window has a vote for every so many places on the shortlist
_FEWEST_VOTES, _MOST_VOTES = 8, 256
_CPU_BYTES, _GPU_BYTES, _KEPT_BYTES = 1 << 15, 1 << 18, 1 << 12  # for a shape's windows

# A GPU cuts windows more slowly than it scans them, so it keeps them while it has room.
_resident: WeakKeyDictionary[Segment, tuple[Invariance, KeyedCodes]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Ballots(Columns):
    matches: Tensor  # int64 [W,K]: each window's nearest, as `merge_nearest` packs them


def shortlists(
    gallery: Gallery, team: Team, allowed: Allowed, pieces: Sequence[Piece], length: int
) -> list[Tensor]:
    """For each piece, the keys of so many shapes, or of all if there are no more."""
    first = torch.from_numpy(gallery.keys(allowed)[: length + 1]).to(gallery.device)
    if len(first) <= length:
        return [first] * len(pieces)
    windows = Windows.cat([piece.windows for piece in pieces])
    votes = min(max(_FEWEST_VOTES, length // _PLACES_A_VOTE), _MOST_VOTES)
    job = gallery, allowed, windows, votes, pieces[0].invariance
    nearest = smallest(torch.cat([b.matches for b in team.map(_scan, [job] * team.size)], 1), votes)
    ballots = zip(pieces, nearest.split([len(piece.windows) for piece in pieces]), strict=True)
    chosen = (elected(piece.windows, own, length) for piece, own in ballots)
    # Where too few shapes got a vote, any others fill the list.
    return [torch.cat([keys, first[~torch.isin(first, keys)]])[:length] for keys in chosen]


def _scan(
    team: Team,
    gallery: Gallery,
    allowed: Allowed,
    windows: Windows,
    count: int,
    invariance: Invariance,
) -> _Ballots:
    shard = gallery.shard(team.rank, team.size)
    threads = torch.get_num_threads() if windows.codes.is_cpu else 1

    def scan(thread: slice) -> Tensor:
        best = windows.owners.new_empty(len(windows), 0)
        for live in shard.segments:
            keys = live.keys() if allowed is None else live.keys()[allowed[live.keys()]]
            for run in _codes(shard, live, np.array_split(keys, threads)[thread.start], invariance):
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
        held = _resident[live.segment] = invariance, KeyedCodes.cat([*every])
    if len(keys) == live.record.rows:
        return iter([held[1]])
    return iter([held[1][torch.isin(held[1].keys, torch.from_numpy(keys).to(gallery.device))]])


def _cut(gallery: Gallery, keys: np.ndarray, invariance: Invariance) -> Iterator[KeyedCodes]:
    def cut(tile: slice) -> KeyedCodes:
        windows = Windows.of_wholes(gallery.read(keys[tile]), invariance)
        names = torch.tensor(keys[tile], device=gallery.device)
        return KeyedCodes(windows.codes, names[windows.owners])

    each = _CPU_BYTES if gallery.device.type == "cpu" else _GPU_BYTES
    return tiled(cut, len(keys), each, gallery.device)
