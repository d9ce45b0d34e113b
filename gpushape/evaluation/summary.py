"""How well a method retrieves a labelled collection."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import torch
from torch import Tensor

from gpushape.evaluation.metrics import RECALL_LEVELS, bulls_eye, precisions, recognised
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.methods import Method, pairwise
from gpushape.methods.labels import Labels, labelled, sample_classes
from gpushape.methods.model import ModelLike
from gpushape.options import Flags, Rerank
from gpushape.tables import Table, Tabular

MOST_SHAPES = 10_000  # larger collections are sampled


class ClassResult(NamedTuple):
    label: Hashable
    score: float  # bull's eye
    size: int
    example: int  # the row of its worst query
    confused_with: Hashable  # the class that is most often the nearest wrong one


@dataclass(frozen=True)
class Evaluation(Tabular):
    """Scores are percentages, and the curve runs from 0 to 1. As a table, it lists the classes."""

    shapes: int  # that took part
    bulls_eye: float
    mean_average_precision: float
    recognition: float  # by the nearest other shape
    recall: list[float]
    precision: list[float]
    classes: list[ClassResult]

    def table(self) -> Table:
        return Table.of(ClassResult, self.classes)


def evaluate(
    shapes: AnyShapes,
    labels: Labels,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    rerank: Rerank | None = None,
    neighbours: int | None = None,
    **flags: Unpack[Flags],
) -> Evaluation:
    """Scores how well a method finds each shape's own class. Above 10,000, a sample stands in.

    >>> evaluate([*masks, *masks], [*range(8)] * 2, "fast").recognition
    100.0
    """
    contours = contours_of(shapes)
    members, classes, names = labelled(contours, labels, "retrieval")
    rows = sample_classes(classes, MOST_SHAPES, torch.Generator(classes.device).manual_seed(0))
    rows = rows[classes[rows].bincount()[classes[rows]] > 1]  # sampling may leave one of a class
    rows, classes = members[rows], classes[rows]
    distances = pairwise(
        contours[rows], None, method, model=model, rerank=rerank, neighbours=neighbours, **flags
    )

    eye, precision = bulls_eye(distances, classes), precisions(distances, classes).mean(0)
    others = ~torch.eye(len(rows), dtype=torch.bool, device=rows.device)
    rival = classes[distances.where(classes[:, None] != classes, torch.inf).argmin(1)]
    return Evaluation(
        shapes=len(rows),
        bulls_eye=float(eye.mean()),
        mean_average_precision=100 * float(precision[0]),
        recognition=float(recognised(distances, classes, others).mean()),
        recall=[(level + 1) / RECALL_LEVELS for level in range(RECALL_LEVELS)],
        precision=precision[1:].tolist(),
        classes=_by_class(names, *(x.cpu() for x in (classes, eye, rival, rows))),
    )


def _by_class(
    names: list[Hashable], classes: Tensor, eye: Tensor, rival: Tensor, rows: Tensor
) -> list[ClassResult]:
    results = []
    for number in classes.unique().tolist():
        own = classes == number
        worst, confused = int(rows[own][eye[own].argmin()]), names[int(rival[own].mode().values)]
        results.append(
            ClassResult(names[number], float(eye[own].mean()), int(own.sum()), worst, confused)
        )
    return results
