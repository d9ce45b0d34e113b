"""Writes the page of each command, under a line that says what was done."""

from pathlib import Path
from typing import TYPE_CHECKING

import gpushape
from gpushape.cli.output import counted, write_page

if TYPE_CHECKING:
    from torch import Tensor

    from gpushape.evaluation import Evaluation
    from gpushape.geometry import Contours
    from gpushape.index import (
        Clusters,
        Duplicate,
        Findings,
        Outlier,
        Predictions,
        Results,
        ShapeIndex,
    )
    from gpushape.tables import RowList


def search(
    path: Path,
    index: "ShapeIndex",
    results: "Results",
    queries: list[list["Tensor"]],
    method: str,
    photos: str | None = None,
) -> None:
    summary = f"Nearest of {counted(len(index), 'shape')}, by the {method} method."
    summary += " Each says how much of the piece's outline lies on it." * (method == "partial")
    write_page(path, gpushape.report.search_page(index, results, queries, summary, _from(photos)))


def duplicates(
    path: Path,
    index: "ShapeIndex",
    reference: "ShapeIndex",
    found: "RowList[Duplicate]",
    photos: str | None = None,
) -> None:
    originals = len({copy.original for copy in found})
    summary = f"{counted(len(found), 'duplicate')} of {counted(originals, 'original')}."
    page = gpushape.report.duplicates_page(index, found, reference, summary, _from(photos))
    write_page(path, page)


def outliers(
    path: Path, index: "ShapeIndex", found: "RowList[Outlier]", photos: str | None = None
) -> None:
    summary = f"Of {counted(len(index), 'shape')}, those farthest from their neighbours."
    write_page(path, gpushape.report.outliers_page(index, found, summary, _from(photos)))


def audit(
    path: Path,
    index: "ShapeIndex",
    other: "ShapeIndex | None",
    found: "Findings",
    summary: str,
    photos: str | None,
) -> None:
    write_page(path, gpushape.report.audit_page(index, found, other, summary, _from(photos)))


def clusters(path: Path, index: "ShapeIndex", found: "Clusters", photos: str | None) -> None:
    summary = f"{counted(len(found), 'shape')} in {counted(len(found.sizes), 'group')}."
    write_page(path, gpushape.report.cluster_page(index, found, summary, _from(photos)))


def classes(
    path: Path,
    index: "ShapeIndex",
    found: "Predictions",
    queries: list[list["Tensor"]],
    photos: str | None,
) -> None:
    summary = f"{counted(len(found), 'shape')}, the most doubtful first, each with its neighbours."
    write_page(path, gpushape.report.classes_page(index, found, queries, summary, _from(photos)))


def evaluation(path: Path, found: "Evaluation", shapes: "Contours", method: str) -> None:
    scores = {
        "Bull's eye": found.bulls_eye,
        "Mean average precision": found.mean_average_precision,
        "Recognition": found.recognition,
        "Accuracy, cross-validated": found.accuracy,
    }
    classes = [
        gpushape.report.ClassScore(str(label), score, size, shapes[example].rings()[0], str(rival))
        for label, score, size, example, rival in found.classes
    ]
    summary = f"{counted(found.shapes, 'shape')}, by the {method} method."
    confusions = [(str(label), str(taken), count) for label, taken, count in found.confusions]
    page = gpushape.report.evaluation_page(
        "Evaluation", scores, found.recall, found.precision, classes, summary, confusions
    )
    write_page(path, page)


def _from(photos: str | None) -> str | bool:
    return photos != "none" and (photos or True)
