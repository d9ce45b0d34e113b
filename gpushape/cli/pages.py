"""Hands results, with their stored shapes, to the page writer."""

from collections.abc import Iterable
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

import gpushape
from gpushape.cli.output import counted, write_page

if TYPE_CHECKING:
    from torch import Tensor

    from gpushape.evaluation import Evaluation
    from gpushape.geometry import Contours
    from gpushape.index import Duplicate, Outlier, Results, ShapeIndex
    from gpushape.index.storage.records import Id
    from gpushape.tables import RowList

# Beyond these a browser struggles. The printed rows are always complete.
_SECTIONS = 1000
_CARDS_A_SECTION = 100


def search(
    path: Path, index: "ShapeIndex", results: "Results", queries: list[list["Tensor"]], method: str
) -> None:
    sections = []
    for name, outline, matches in islice(
        zip(results.queries, queries, results, strict=True), _SECTIONS
    ):
        cards = _cards(index, [(match.id, match.distance) for match in matches])
        sections.append(
            gpushape.report.Section(
                _title(name, len(matches)), cards, gpushape.report.Card(name, outline)
            )
        )
    summary = f"Nearest of {counted(len(index), 'shape')}, by the {method} method."
    write_page(
        path, gpushape.report.gallery_page("Search results", sections, summary + _cut(len(results)))
    )


def duplicates(
    path: Path, index: "ShapeIndex", reference: "ShapeIndex", found: "RowList[Duplicate]"
) -> None:
    groups = [list(group) for _, group in groupby(found, attrgetter("original"))]
    sections = []
    for group in groups[:_SECTIONS]:
        [lead] = _cards(reference, [(group[0].original, None)])
        cards = _cards(index, [(copy.id, copy.distance) for copy in group])
        sections.append(gpushape.report.Section(_title(lead.id, len(group)), cards, lead))
    summary = f"{counted(len(found), 'duplicate')} of {counted(len(groups), 'original')}."
    write_page(
        path, gpushape.report.gallery_page("Duplicates", sections, summary + _cut(len(groups)))
    )


def outliers(path: Path, index: "ShapeIndex", found: "RowList[Outlier]") -> None:
    cards = _cards(index, [(outlier.id, outlier.score) for outlier in found])
    section = gpushape.report.Section(_title("Farthest from their neighbours", len(found)), cards)
    write_page(
        path,
        gpushape.report.gallery_page("Outliers", [section], f"Of {counted(len(index), 'shape')}."),
    )


def evaluation(path: Path, found: "Evaluation", shapes: "Contours", method: str) -> None:
    scores = {
        "Bull's eye": found.bulls_eye,
        "Mean average precision": found.mean_average_precision,
        "Recognition": found.recognition,
    }
    classes = [
        gpushape.report.ClassScore(str(label), score, size, shapes[example].rings()[0], str(rival))
        for label, score, size, example, rival in found.classes
    ]
    summary = f"{counted(found.shapes, 'shape')}, by the {method} method."
    page = gpushape.report.evaluation_page(
        "Evaluation", scores, found.recall, found.precision, classes, summary
    )
    write_page(path, page)


def _cards(
    index: "ShapeIndex", scored: Iterable[tuple["Id", float | None]]
) -> list["gpushape.report.Card"]:
    distances = dict(islice(scored, _CARDS_A_SECTION))
    ids = list(distances)
    return list(
        map(gpushape.report.Card, ids, index.rings(ids), distances.values(), index.metadata(ids))
    )


def _title(name: "Id", cards: int) -> str:
    cut = f" (the first {_CARDS_A_SECTION} of {cards:,})" if cards > _CARDS_A_SECTION else ""
    return f"{name}{cut}"


def _cut(sections: int) -> str:
    return f" Shows the first {_SECTIONS:,} of {sections:,}." if sections > _SECTIONS else ""
