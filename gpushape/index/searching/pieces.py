"""A search with pieces: each is laid on the shapes that its windows vote for."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gpushape.compute.columns import Columns
from gpushape.compute.threads import map_in_threads
from gpushape.errors import InputError
from gpushape.index.results import PieceResults
from gpushape.index.searching.queries import Queries
from gpushape.index.searching.scan import Ranking
from gpushape.index.searching.search import DEFAULT_K, Plan
from gpushape.index.searching.voting import shortlists
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.snapshot import Snapshot
from gpushape.index.team import Team
from gpushape.io.partial import Cuts
from gpushape.matching.placing import Piece, Placings
from gpushape.methods.pieces import piece_invariance

SHORTLIST = 128  # the fewest shapes that a piece is laid on
_SURPLUS = 3  # a shortlist is at least so many times as long as its list of matches
_PIECES_A_SCAN = 64


@dataclass(frozen=True)
class _Matches(Columns):
    """One piece's, nearest first."""

    keys: Tensor  # int64 [N]
    placings: Placings


def search_pieces(snapshot: Snapshot, team: Team, plan: Plan, queries: Queries) -> PieceResults:
    if plan.rerank:
        raise InputError("a search with pieces cannot be re-ranked; leave out rerank")
    invariance = piece_invariance(plan.method, plan.model)
    shapes = queries.shapes
    cuts = Cuts.of(queries.given, queries.metadata).to(shapes.device)
    wanted = plan.k if plan.k and plan.radius is None else min(plan.k or DEFAULT_K, DEFAULT_K)
    length = max(wanted, plan.shortlist or max(SHORTLIST, _SURPLUS * wanted))

    found = []
    for start in range(0, len(shapes), _PIECES_A_SCAN):
        rows = range(len(shapes))[start : start + _PIECES_A_SCAN]
        pieces = [Piece.of(shapes[row], cuts[row], invariance) for row in rows]
        found += [own.to("cpu") for own in _matches(snapshot.gallery, team, plan, pieces, length)]

    ranking = Ranking.empty(0, torch.device("cpu"))
    if found:
        distances = pad_sequence([own.placings.distances for own in found], True, math.inf)
        ranking = Ranking(distances, pad_sequence([own.keys for own in found], True))
    poses = (own.placings.poses() for own in found)
    every = [next(poses) if valid else [] for valid in queries.valid.tolist()]
    return PieceResults(**vars(queries.results(ranking, snapshot.catalogue)), poses=every)


def _matches(
    gallery: Gallery, team: Team, plan: Plan, pieces: list[Piece], length: int
) -> list[_Matches]:
    """From shortlists of this length, or longer ones where a radius takes in much of them."""
    total = gallery.count if plan.allowed is None else int(plan.allowed.sum())
    limit = plan.k or (DEFAULT_K if plan.radius is None else total)
    lists = shortlists(gallery, team, plan.allowed, pieces, length)

    def lay(row: slice) -> _Matches:
        keys = lists[row.start].sort().values
        placings = pieces[row.start].place(gallery.read(keys))
        distances, order = placings.distances.sort(stable=True)
        within = order if plan.radius is None else order[distances <= plan.radius]
        return _Matches(keys, placings)[within[:limit]]

    rows = [slice(row, row + 1) for row in range(len(pieces))]
    found = map_in_threads(lay, rows) if gallery.device.type == "cpu" else [*map(lay, rows)]
    again = [row for row, own in enumerate(found) if _SURPLUS * len(own) > length]
    if again and length < total and not plan.shortlist:
        longer = _matches(gallery, team, plan, [pieces[row] for row in again], 8 * length)
        for row, own in zip(again, longer, strict=True):
            found[row] = own
    return found
