"""Pages of cards, for what an index has found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Any

import numpy as np
import torch

from gpushape.index import Duplicate, Outlier, Predictions, Results, ShapeIndex
from gpushape.index.results import Match, PieceMatch
from gpushape.index.storage.records import Id
from gpushape.report.cards import Card, Section, stored_cards
from gpushape.report.photos import Photos
from gpushape.report.rendering import render
from gpushape.report.svg import Drawn, as_rings
from gpushape.tables import RowList

# Beyond these a browser struggles.
_SECTIONS, _CARDS = 1000, 10_000
_CARDS_A_SECTION = 200
_EXAMPLES = 4  # beside a query that was classified


def gallery_page(
    title: str, sections: Sequence[Section], summary: str = "", numbered: bool = True
) -> str:
    return render("gallery.html", title, summary, sections=sections, numbered=numbered)


def search_page(
    index: ShapeIndex,
    results: Results,
    queries: Sequence[Drawn],
    summary: str = "",
    photos: Photos = True,
) -> str:
    """Each query, of which `queries` has the rings, and its matches."""
    found = list(islice(results, _SECTIONS))
    shown = _shown(found)
    named = (
        [q, *(match.id for match in run)] for q, run in zip(results.queries, shown, strict=False)
    )
    cards, sections = stored_cards(index, chain(*named), photos), []
    for place, (run, query) in enumerate(zip(shown, queries, strict=False)):
        name = results.queries[place]
        lead = _query(Card(name, query, metadata=results.query_metadata[place]), cards)
        matches = [_matched(cards[match.id], match, query) for match in run]
        note = _first(len(run), len(found[place]))
        sections.append(Section(str(name), matches, [lead], note))
    return gallery_page("Search results", sections, summary + _cut(len(results)))


def duplicates_page(
    index: ShapeIndex,
    found: RowList[Duplicate],
    other: ShapeIndex | None = None,
    summary: str = "",
    photos: Photos = True,
) -> str:
    """Each original, which is in `other` if that was searched, and its copies."""
    groups = [list(group) for _, group in groupby(found, attrgetter("original"))]
    shown = _shown(groups)
    home = index if other is None else other
    originals = stored_cards(home, (run[0].original for run in shown), photos)
    cards = stored_cards(index, (copy.id for copy in chain(*shown)), photos)
    sections = [
        Section(
            str(run[0].original),
            [replace(cards[copy.id], score=copy.distance, caption="copy") for copy in run],
            [replace(originals[run[0].original], caption="original")],
            _first(len(run), len(group)),
        )
        for run, group in zip(shown, groups, strict=False)
    ]
    return gallery_page("Duplicates", sections, summary + _cut(len(groups)))


def outliers_page(
    index: ShapeIndex, found: RowList[Outlier], summary: str = "", photos: Photos = True
) -> str:
    """Each outlier beside its nearest neighbour."""
    shown = found[:_SECTIONS]
    cards = stored_cards(index, chain(*((row.id, row.nearest) for row in shown)), photos)
    sections = [
        Section(
            str(rank),
            [replace(cards[row.nearest], caption="nearest")],
            [replace(cards[row.id], score=row.score, caption="outlier")],
        )
        for rank, row in enumerate(shown, 1)
    ]
    return gallery_page("Outliers", sections, summary + _cut(len(found)))


def classes_page(
    index: ShapeIndex,
    found: Predictions,
    queries: Sequence[Drawn],
    summary: str = "",
    photos: Photos = True,
) -> str:
    """Each query under its label, beside the nearest labelled shapes. Doubtful ones come first."""
    order = sorted(range(len(found)), key=lambda n: (not found[n].novel, found[n].confidence))
    named = ([found[n].query, *found.examples[n][:_EXAMPLES]] for n in order[:_SECTIONS])
    cards, sections = stored_cards(index, chain(*named), photos), []
    for place in order[:_SECTIONS]:
        row = found[place]
        columns = found.examples[place], found.example_labels[place], found.example_distances[place]
        examples = [
            replace(cards[id_], score=distance, label=label)
            for id_, label, distance in islice(zip(*columns, strict=True), _EXAMPLES)
        ]
        title = "like nothing known" if row.novel else str(row.label)
        note = "" if row.novel else f"confidence {row.confidence:.0%}"
        sections.append(
            Section(title, examples, [_query(Card(row.query, queries[place]), cards)], note)
        )
    return gallery_page("Classes", sections, summary + _cut(len(found)))


def _matched(card: Card, match: Match | PieceMatch, query: Drawn) -> Card:
    card = replace(card, score=match.distance)
    if not isinstance(match, PieceMatch):
        return card
    piece = [match.onto_match(torch.from_numpy(ring)) for ring in as_rings(query)]
    return replace(card, overlay=piece, caption=f"{match.share:.0%}")


def _query(card: Card, stored: Mapping[Id, Card]) -> Card:
    """If the stored shape of that name is the query itself, its card has a photo too."""
    if twin := stored.get(card.id):
        a, b = as_rings(card.outline)[0], as_rings(twin.outline)[0]
        if a.shape == b.shape and np.abs(a - b).max() <= np.ptp(a, axis=0).max() / 500:
            card = twin
    return replace(card, caption="query")


def _shown(groups: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
    """The first groups, each cut to the greatest length that keeps the page within its cards."""
    sizes = np.array([len(group) for group in groups[:_SECTIONS]])
    most = next(n for n in range(_CARDS_A_SECTION, 0, -1) if sizes.clip(max=n).sum() <= _CARDS)
    return [group[:most] for group in groups[:_SECTIONS]]


def _first(shown: int, count: int) -> str:
    return f"the first {shown} of {count:,}" if shown < count else ""


def _cut(sections: int) -> str:
    return f" Shows the first {_SECTIONS:,} of {sections:,}." if sections > _SECTIONS else ""
