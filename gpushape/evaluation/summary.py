"""How well a method retrieves and classifies a labelled collection."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Unpack

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.evaluation.metrics import (
    RECALL_LEVELS,
    bulls_eye,
    calibration_error,
    precisions,
    recognised,
)
from gpushape.geometry import Shapes
from gpushape.io.labels import find_labels
from gpushape.io.memory import AnyShapes, Taken, take
from gpushape.io.placement import stored_form
from gpushape.io.scenes import picture_numbers
from gpushape.matching.diffusion import lcdp
from gpushape.methods import Method, get_method, pairwise
from gpushape.methods.classifier import Verdicts, cross_validated
from gpushape.methods.families import NONE, by_picture, families, spans
from gpushape.methods.fast import Fast
from gpushape.methods.labels import (
    Labels,
    as_labels,
    is_missing,
    labelled,
    numbered,
    sample_classes,
)
from gpushape.methods.model import ModelLike, as_model
from gpushape.methods.pairwise import check_reranking
from gpushape.methods.polling import Examples, Traits
from gpushape.options import DEFAULT_OPTIONS, Flags, Rerank
from gpushape.tables import Table, Tabular

MOST_SHAPES = 10_000  # larger collections are sampled


class ClassResult(NamedTuple):
    label: Hashable
    score: float  # bull's eye
    size: int
    example: int  # the row of its worst query
    confused_with: Hashable  # the class that is most often the nearest wrong one


class Confusion(NamedTuple):
    label: Hashable
    predicted: Hashable
    count: int  # type: ignore[assignment]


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
    accuracy: float  # of `ShapeIndex.classify`'s classifier, cross-validated
    accuracies: dict[Hashable, float]  # of each class
    confusions: list[Confusion]  # its mistakes, the most frequent first
    calibration_error: float  # the mean gap between its confidence and its accuracy
    grouped_by: str  # what was held out together: "picture", "none", or `group_by`

    def table(self) -> Table:
        table = Table.of(ClassResult, self.classes)
        return replace(table, columns={**table.columns, "accuracy": [*self.accuracies.values()]})


def evaluate(
    shapes: AnyShapes,
    labels: Labels,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    rerank: Rerank | None = None,
    neighbours: int | None = None,
    group_by: Labels | str | Path | None = None,
    **flags: Unpack[Flags],
) -> Evaluation:
    """Scores how well a method retrieves and classifies. Above 10,000 shapes, a sample stands in.

    `group_by` gives each shape a group, such as its plant, or names a field or a CSV file that
    does. When the classifier is cross-validated, a group is held out whole. By default the shapes
    of one picture are, if that leaves enough; "none" turns this off.

    >>> evaluate([*masks, *masks], [*range(8)] * 2, "fast").recognition
    100.0
    """
    contours = (taken := take(shapes, DEFAULT_OPTIONS).one_each()).contours
    if failed := next(iter(taken.reasons.items()), None):
        raise InputError(f"item {failed[0].input} gives no shape: {failed[1]}")
    members, classes, names = labelled(contours, labels, "retrieval")
    rows = sample_classes(classes, MOST_SHAPES, torch.Generator(classes.device).manual_seed(0))
    rows = rows[classes[rows].bincount()[classes[rows]] > 1]  # sampling may leave one of a class
    rows, classes = members[rows], classes[rows]
    check_reranking(rerank, neighbours)
    chosen, learned = get_method(method, model, **flags), as_model(model)
    traits = Traits.of(Shapes.of(contours[rows]), Fast.before(chosen, learned.embedding), learned)
    groups, grouped_by = _groups(group_by, taken, rows, classes, traits.codes)
    distances = pairwise(contours[rows], None, method, model=model, **flags)
    verdicts = _classified(traits, classes, groups, distances)
    distances = lcdp(distances, neighbours) if rerank else distances

    eye, precision = bulls_eye(distances, classes), precisions(distances, classes).mean(0)
    others = ~torch.eye(len(rows), dtype=torch.bool, device=rows.device)
    rival = classes[distances.where(classes[:, None] != classes, torch.inf).argmin(1)]
    right, present = (verdicts.classes == classes).double(), classes.unique().tolist()
    mistakes = Counter(map(tuple, torch.stack([classes, verdicts.classes], 1)[right == 0].tolist()))
    return Evaluation(
        shapes=len(rows),
        bulls_eye=float(eye.mean()),
        mean_average_precision=100 * float(precision[0]),
        recognition=float(recognised(distances, classes, others).mean()),
        recall=[(level + 1) / RECALL_LEVELS for level in range(RECALL_LEVELS)],
        precision=precision[1:].tolist(),
        classes=_by_class(names, *(x.cpu() for x in (classes, eye, rival, rows))),
        accuracy=100 * float(right.mean()),
        accuracies={names[n]: 100 * float(right[classes == n].mean()) for n in present},
        confusions=[Confusion(names[a], names[b], n) for (a, b), n in mistakes.most_common()],
        calibration_error=calibration_error(verdicts.confidence, right),
        grouped_by=grouped_by,
    )


def _groups(
    how: Labels | str | Path | None, taken: Taken, rows: Tensor, classes: Tensor, codes: Tensor
) -> tuple[Tensor, str]:
    """Of the shapes in `rows`; and what they were grouped by."""
    ids, fields = taken.names(), taken.fields()
    if how is None:
        pictures = picture_numbers((ids[r], stored_form(fields[r]) or {}) for r in rows.tolist())
        groups, name = by_picture(rows.new_tensor(pictures), classes, codes)
    elif isinstance(how, str) and how == NONE:
        groups, name = families(torch.full_like(rows, -1), codes), NONE
    elif isinstance(how, str | Path):
        return _given(find_labels(ids, how, fields), len(ids), rows, classes), str(how)
    else:
        return _given(how, len(ids), rows, classes), "the given groups"
    if name == NONE:  # a class that is all copies of one shape has nothing else to be named by
        groups = groups.where(spans(classes, groups) > 1, rows + len(rows))
    return groups, name


def _given(given: Labels, count: int, rows: Tensor, classes: Tensor) -> Tensor:
    if len(names := as_labels(given)) != count:
        raise InputError(f"there are {count:,} shapes but {len(names):,} groups")
    for item, name in enumerate(names):
        if is_missing(name):
            raise InputError(f"shape {item} has no group")
    groups = numbered(names, rows.device)[rows]
    if spans(classes, groups).max() < 2:
        raise InputError(
            "each class lies in one group, so holding that out leaves nothing to name it by; "
            "a CSV file of groups needs just two columns, id and group"
        )
    return groups


def _classified(traits: Traits, classes: Tensor, groups: Tensor, distances: Tensor) -> Verdicts:
    examples = Examples.of(traits, classes, lambda: distances)
    return cross_validated(examples, groups, lambda rows, near: distances[rows[:, None], near])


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
