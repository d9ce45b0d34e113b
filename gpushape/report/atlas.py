"""The page of a clustering: the shapes on their map, then each group."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from posixpath import dirname
from typing import NamedTuple

import numpy as np
import torch

from gpushape.index import Clusters, ShapeIndex
from gpushape.index.storage.records import Id
from gpushape.matching.procrustes import superimpose
from gpushape.report.cards import Card, Section, category_of, stored_cards
from gpushape.report.photos import Photos
from gpushape.report.rendering import render
from gpushape.report.svg import SIDE, Drawn

_MAP = np.array([1600, 900])
_CELLS = 42, 100  # the least and the greatest side of a cell, which shows one shape
_DOT = 5  # dots stand for the rest, at most one in a square of this side
_GROUPS, _NUMBERED = 300, 100  # the largest that are listed, and that the map names
_EXAMPLES, _AVERAGED = 3, 40  # members of each group


class _Mark(NamedTuple):
    id: Id
    cluster: int
    x: int
    y: int
    outline: Drawn


def cluster_page(
    index: ShapeIndex, found: Clusters, summary: str = "", photos: Photos = True
) -> str:
    if not len(found):
        return render("clusters.html", "Clusters", summary, marks=[], sections=[])
    ids, *columns = zip(*found, strict=True)
    clusters, places = np.array(columns[0]), np.array(columns[1:]).T
    places = (places - places.min(0)) / np.ptp(places, axis=0).clip(1e-9) * _MAP
    members = np.split(clusters.argsort(kind="stable"), np.cumsum(found.sizes)[:-1])[:_GROUPS]
    cell = int(np.clip(np.sqrt(_MAP.prod() / len(ids)) / 2, *_CELLS))
    shown = _one_a_cell(places / cell)
    corners = (((places[shown] / cell).round() - 0.45) * cell).astype(int).T.tolist()
    named = [ids[row] for row in shown]
    marks = map(_Mark, named, clusters[shown].tolist(), *corners, index.rings(named))
    cut = f" Lists the largest {_GROUPS}." * (len(found.sizes) > _GROUPS)
    return render(
        "clusters.html",
        "Clusters",
        summary + cut,
        box=[-cell, -cell, *(_MAP + 2 * cell)],
        scale=round(0.9 * cell / SIDE, 4),
        marks=list(marks),
        dots=_dots(places, clusters),
        labels={
            n: _between_cells(places[rows], cell) for n, rows in enumerate(members[:_NUMBERED])
        },
        sections=_groups(index, found, [[ids[n] for n in _spread(m)] for m in members], photos),
    )


def _one_a_cell(places: np.ndarray) -> np.ndarray:
    """The rows that lie nearest to each point of the whole grid."""
    order = np.hypot(*(places - places.round()).T).argsort(kind="stable")
    return order[np.unique(places[order].round() @ (1, 1j), return_index=True)[1]]


def _dots(places: np.ndarray, clusters: np.ndarray) -> dict[int, str]:
    """For each cluster, a path of strokes without length, which round caps turn into dots."""
    rows, paths = _one_a_cell(places / _DOT), dict[int, list[str]]()
    for cluster, (x, y) in zip(clusters[rows].tolist(), places[rows].tolist(), strict=True):
        paths.setdefault(cluster, []).append(f"M{x:.0f} {y:.0f}h0")
    return {cluster: "".join(moves) for cluster, moves in paths.items()}


def _between_cells(places: np.ndarray, cell: int) -> list[int]:
    """The corner of four cells that is nearest to a group's middle: there a number hides least."""
    return ((np.median(places, 0) // cell + 0.5) * cell).astype(int).tolist()


def _spread(rows: np.ndarray) -> np.ndarray:
    """A sample, in an order that has nothing to do with the order of adding."""
    return np.random.default_rng(0).choice(rows, min(len(rows), _AVERAGED), replace=False)


def _groups(
    index: ShapeIndex, found: Clusters, samples: list[list[Id]], photos: Photos
) -> list[Section]:
    runs = [
        [*dict.fromkeys([lead, *rest])] for lead, rest in zip(found.typical, samples, strict=False)
    ]
    sizes = [len(run) for run in runs]
    outlines = index.outlines([*chain(*runs)]).to(index.device)
    aligned = superimpose(outlines, torch.repeat_interleave(torch.tensor(sizes))).split(sizes)
    cards = stored_cards(index, chain(*(run[: 1 + _EXAMPLES] for run in runs)), photos)
    sections = []
    for number, (run, fitted) in enumerate(zip(runs, aligned, strict=True)):
        typical, *others = (cards[id_] for id_ in run[: 1 + _EXAMPLES])
        leads = [Card("", fitted.mean(0), caption="mean"), replace(typical, caption="typical")]
        size = found.sizes[number]
        note = f"{size:,} shape{'s' * (size != 1)}{_mostly(index, run)}"
        sections.append(Section(f"Cluster {number}", others, leads, note))
    return sections


def _mostly(index: ShapeIndex, ids: list[Id]) -> str:
    """The category, or else the folder, that most of a sample has."""
    categories = zip(map(category_of, ids, index.metadata(ids)), ids, strict=True)
    names = (dirname(str(id_).partition("#")[0]) if c is None else str(c) for c, id_ in categories)
    [(name, count)] = Counter(names).most_common(1)
    return f", mostly {name}" if name and 2 * count > len(ids) > 1 else ""
