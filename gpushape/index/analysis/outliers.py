"""Finds the shapes that are least like any others."""

from typing import NamedTuple

from gpushape.index.analysis.graph import check_count, coder_of, codes_of, graph_within
from gpushape.index.storage.gallery import Allowed
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.neighbours import exact_neighbours, is_exact
from gpushape.options import DEFAULT_INVARIANCE

NEIGHBOURS = 5  # a mean over several, so that a copy or two of an odd shape cannot hide it


class Outlier(NamedTuple):
    id: Id
    score: float  # the mean `fast` distance to its nearest neighbours
    nearest: Id


def find_outliers(
    snapshot: Snapshot, count: int, neighbours: int, allowed: Allowed
) -> list[Outlier]:
    check_count("count", count)
    check_count("neighbours", neighbours)
    graph = graph_within(snapshot, neighbours, allowed)
    if not graph.neighbours.numel():
        return []
    scores, closest = graph.distances.double().mean(1), graph.neighbours[:, 0].clone()
    worst = scores.argsort(descending=True, stable=True)[:count]

    # A missed neighbour can only raise a score, so exact searches for the worst settle the list.
    if not is_exact(len(scores), len(scores), scores.device):
        codes = codes_of(snapshot.gallery, coder_of(snapshot, DEFAULT_INVARIANCE), allowed)
        settled = scores == 0
        while not settled[worst].all():
            due = scores.masked_fill(settled, -1).topk(min(2 * count, len(scores))).indices
            found = exact_neighbours(codes, due, neighbours)
            scores[due], closest[due] = found.distances.double().mean(1), found.rows[:, 0]
            settled[due] = True
            worst = scores.argsort(descending=True, stable=True)[:count]

    ids, nearest = (
        snapshot.catalogue.ids(graph.keys[r.cpu().numpy()]) for r in (worst, closest[worst])
    )
    return list(map(Outlier, ids, scores[worst].tolist(), nearest))
