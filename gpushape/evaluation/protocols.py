"""The two papers' protocols. Scores are percentages, and distances are [N,N].

>>> first_as_prototypes(gpushape.pairwise([*masks, *masks]), [*range(8)] * 2, prototypes=1)
100.0
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.descriptors.angular import Scale
from gpushape.errors import InputError
from gpushape.evaluation.metrics import bulls_eye, expected_hits, recognised
from gpushape.geometry import Shapes
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.methods.angular import Angular
from gpushape.methods.labels import (
    Labels,
    as_labels,
    labelled,
    numbered,
    place_in_class,
    sample_classes,
)
from gpushape.methods.scale_search import MOST_SHAPES, PAPER_SCALES, ScaleSearch

FOLDS = 5


class FiveFold(NamedTuple):
    bulls_eye: float
    methods: list[Angular]  # each fold's selection


class Folds:
    """MPEG-7 and TARI-1000: each class is cut, in order, into five folds.

    Scales are selected on four folds alone. The fifth then queries the whole collection.
    """

    def __init__(
        self, shapes: AnyShapes, labels: Labels, scales: Sequence[Scale] = PAPER_SCALES
    ) -> None:
        contours = contours_of(shapes)
        members, classes, _ = labelled(contours, labels, "five-fold selection", FOLDS)
        rows = sample_classes(classes, MOST_SHAPES, torch.Generator(classes.device).manual_seed(0))
        self.shapes, self.classes = Shapes.of(contours[members[rows]]), classes[rows]
        self.fold = place_in_class(self.classes) * FOLDS // self.classes.bincount()[self.classes]
        self.search = ScaleSearch(self.shapes, scales)

    def run(self, among: Sequence[Scale] | None = None) -> FiveFold:
        methods = [self.search.select(self.classes, self.fold != f, among) for f in range(FOLDS)]
        return FiveFold(self.score(methods), methods)

    def score(self, methods: Sequence[Angular], altered: Shapes | None = None) -> float:
        """Bull's eye with a method for each fold, on the shapes or on `altered` copies."""
        scores = []
        for fold, method in enumerate(methods):
            described = method.describe(altered or self.shapes)
            queries = (self.fold == fold).nonzero()[:, 0]
            distances = method.distances(described[queries], described)
            scores.append(bulls_eye(distances, self.classes, queries))
        return float(torch.cat(scores).mean())


def five_fold(
    shapes: AnyShapes, labels: Labels, scales: Sequence[Scale] = PAPER_SCALES
) -> FiveFold:
    """MPEG-7 and TARI-1000: `apbap`'s bull's eye, with scales chosen on the other folds."""
    return Folds(shapes, labels, scales).run()


def first_as_prototypes(distances: Tensor, classes: Labels, prototypes: int = 25) -> float:
    """Swedish Leaf: the first shapes of each class recognise the rest."""
    classes = _beside(distances, classes)
    known = place_in_class(classes) < prototypes
    if known.all():
        raise InputError(f"no class has more than {prototypes} shapes, so none is left to test")
    return float(recognised(distances, classes, known)[~known].mean())


def leave_one_object_out(distances: Tensor, classes: Labels, objects: Labels) -> float:
    """ETH-80: each view is recognised by the views of all other objects."""
    classes, objects = _beside(distances, classes), _beside(distances, objects)
    return float(recognised(distances, classes, objects[:, None] != objects).mean())


def random_splits(
    distances: Tensor, classes: Labels, tested: int = 94, splits: int = 100, seed: int = 0
) -> tuple[float, float]:
    """Natural Silhouettes: the mean and deviation of recognition over random test sets."""
    classes, generator = _beside(distances, classes), torch.Generator().manual_seed(seed)
    if not 0 < tested < len(classes):
        raise InputError(f"cannot test {tested} of {len(classes)} shapes against the rest")
    known = [torch.randperm(len(classes), generator=generator) >= tested for _ in range(splits)]
    masks = torch.stack(known).to(classes.device)
    rates = torch.stack([recognised(distances, classes, mask)[~mask].mean() for mask in masks])
    return float(rates.mean()), float(rates.std())


def top_curve(distances: Tensor, classes: Labels, depth: int = 15) -> tuple[Tensor, Tensor]:
    """Natural Silhouettes: mean recall and precision [depth] of the nearest 1, 2... others."""
    classes = _beside(distances, classes)
    others = ~torch.eye(len(classes), dtype=torch.bool, device=classes.device)
    relevant = (classes[:, None] == classes) & others
    hits = expected_hits(distances.where(others, torch.inf), relevant)[:, :depth]
    retrieved = torch.arange(1, hits.shape[1] + 1, device=hits.device)
    return 100 * (hits / relevant.sum(1, keepdim=True)).nanmean(0), 100 * hits.mean(0) / retrieved


def _beside(distances: Tensor, labels: Labels) -> Tensor:
    given = as_labels(labels)
    if distances.shape != (len(given), len(given)):
        raise InputError(f"{len(given):,} labels do not fit distances {list(distances.shape)}")
    return numbered(given, distances.device)
