"""The page of an audit: a tally, then the findings kind by kind, the most pressing kind first."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from gpushape.index import Finding, Findings, ShapeIndex
from gpushape.index.storage.records import Id
from gpushape.report.cards import Card, Section, stored_cards
from gpushape.report.photos import Photos
from gpushape.report.rendering import render

_AT_ONCE, _MOST = 10, 200  # of each kind: shown when the page opens, and in all


class _Words(NamedTuple):
    meaning: str
    other: str  # the caption of the second shape
    unchecked: str = ""  # why it may not have been looked for


_KINDS = {
    "leak": _Words("has a copy in the other index", "in the other", "no other index was given"),
    "repeated": _Words("outlines what another does", "earlier", "no pictures are known"),
    "label": _Words("is shaped like another class", "nearest", "no classes that shape tells apart"),
    "broken": _Words("is a speck, a sliver or scattered", ""),
    "outlier": _Words("is unlike the rest of its class", "nearest", "there are too few shapes"),
}


class _Kind(NamedTuple):
    name: str
    words: _Words
    found: int | None  # None if it was not looked for
    sections: list[Section]


def audit_page(
    index: ShapeIndex,
    found: Findings,
    other: ShapeIndex | None = None,
    summary: str = "",
    photos: Photos = True,
) -> str:
    """`other` is the index that the audit was given."""
    kinds: dict[str, list[Finding]] = {row.finding: [] for row in found}
    for row in found:
        kinds[row.finding].append(row)
    shown = [
        row
        for cut in (slice(_AT_ONCE), slice(_AT_ONCE, _MOST))
        for rows in kinds.values()
        for row in rows[cut]
    ]
    named = chain(*((row.id, None if row.finding == "leak" else row.other) for row in shown))
    ours = stored_cards(index, (id_ for id_ in named if id_ is not None), photos)
    leaked = [row.other for row in shown if row.finding == "leak" and row.other is not None]
    theirs = {} if other is None else stored_cards(other, leaked, photos)

    def kind(name: str) -> _Kind:
        rows, home = kinds.get(name, []), theirs if name == "leak" else ours
        sections = [_section(row, ours[row.id], home) for row in rows[:_MOST]]
        return _Kind(name, _KINDS[name], len(rows) if name in found.checked else None, sections)

    listed = list(map(kind, dict.fromkeys([*kinds, *_KINDS])))
    return render("audit.html", "Audit", summary, kinds=listed, at_once=_AT_ONCE)


def _section(row: Finding, card: Card, others: Mapping[Id, Card]) -> Section:
    lead = replace(card, score=row.score, caption=row.finding)
    if row.other is None or row.other not in others:
        return Section(row.reason, [], [lead])
    second = replace(others[row.other], caption=_KINDS[row.finding].other)
    if row.finding == "repeated":
        second = replace(second, overlay=card.outline)
    return Section(row.reason, [second], [lead])
