"""Names shapes by the labels of an index."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.analysis.graph import descriptions_of, runs, scores_among, uncoded
from gpushape.index.analysis.labels import LabelSource, StoredLabels, stored_labels
from gpushape.index.results import with_fields
from gpushape.index.searching.descriptions import Descriptions
from gpushape.index.searching.queries import Queries
from gpushape.index.storage.gallery import Allowed, Gallery
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io import Skipped
from gpushape.io.fields import table_fields
from gpushape.io.scenes import picture_numbers
from gpushape.matching.neighbours import neighbours_between
from gpushape.methods import Method
from gpushape.methods.classifier import Classifier
from gpushape.methods.families import NONE, by_picture, families
from gpushape.methods.fast import Fast
from gpushape.methods.method import DESCRIBED_BYTES
from gpushape.methods.polling import POLLED, Examples, Poll, Traits
from gpushape.tables import RowList

_RUN_ROWS = 1 << 15


class Prediction(NamedTuple):
    query: Id
    label: Hashable
    confidence: float  # how often such an answer is right
    novel: bool  # it is like nothing known, so the label is only the least bad
    nearest: Id  # the nearest shape with that label


@dataclass(eq=False, repr=False)
class Predictions(RowList[Prediction]):
    """A row for each query that holds a shape. The lists run beside the rows as they were made."""

    labels: str = ""  # where the labels came from
    grouped_by: str = NONE  # what was held out together to calibrate: "picture", or `group_by`
    calibrated_on: int = 0  # held-out shapes; with none, the confidence is only a guess
    examples: list[list[Id]] = field(default_factory=list)  # the nearest, of any class
    example_labels: list[list[Hashable]] = field(default_factory=list)
    example_distances: list[list[float]] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class _Trained:
    labels: StoredLabels
    keys: Tensor  # int64 [N]: of the examples
    grouped_by: str
    classifier: Classifier


# A revision's last classifier, and what it was trained for: programs classify again and again.
_last: WeakKeyDictionary[Gallery, tuple[tuple[Any, ...], _Trained]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Classing:
    """One call's settings."""

    snapshot: Snapshot
    method: Method
    labels: LabelSource
    group_by: LabelSource | None
    allowed: Allowed

    @property
    def coder(self) -> Fast:
        return Fast.before(self.method, self.snapshot.model.embedding)

    @property
    def descriptions(self) -> Descriptions:
        return descriptions_of(self.snapshot, self.method)

    def of_queries(self, queries: Queries) -> Predictions:
        trained, valid = self._trained(), queries.valid.tolist()
        pairs = zip(queries.names, queries.metadata, valid, strict=True)
        asked = [(name, fields) for name, fields, is_shape in pairs if is_shape]
        batches = (queries.shapes[rows] for rows in runs(len(asked), _RUN_ROWS))
        polls = [self._poll(trained, self.coder.attach(shapes), None) for shapes in batches]
        found = self._named(trained, polls, [name for name, _ in asked])
        found.shapes = {
            "query": {n: table_fields(n, fields) for n, fields in asked},
            **found.shapes,
        }
        found.skipped = queries.skipped
        return found

    def of_stored(self, ids: list[Id] | None) -> Predictions:
        """By default, of the shapes that have no label. None is its own example."""
        trained, (catalogue, gallery, _) = self._trained(), self.snapshot
        keys = (
            trained.labels.keys[trained.labels.classes < 0] if ids is None else catalogue.keys(ids)
        )
        wanted = torch.from_numpy(keys).to(gallery.device)
        is_example, polls = torch.isin(wanted, trained.keys), []
        for some, is_known in ((wanted[~is_example], False), (wanted[is_example], True)):
            for run in (some[rows] for rows in runs(len(some), _RUN_ROWS)):
                own = torch.searchsorted(trained.keys, run) if is_known else None
                polls.append(self._poll(trained, gallery.read(run), own))
        back = is_example.byte().argsort(stable=True).argsort()
        found = self._named(trained, polls and [Poll.cat(polls)[back]], catalogue.ids(keys))
        asked = with_fields(Prediction, found.rows, {"query": catalogue})
        found.shapes = {**asked.shapes, **found.shapes}
        return found

    def _trained(self) -> _Trained:
        sources = map(_fingerprint, (self.labels, self.group_by))
        allowed = None if self.allowed is None else self.allowed.tobytes()
        wanted = self.method, *sources, allowed
        made_for, trained = _last.get(self.snapshot.gallery, (None, None))
        if trained is None or made_for != wanted:
            _last[self.snapshot.gallery] = wanted, (trained := self._train())
        return trained

    def _train(self) -> _Trained:
        gallery = self.snapshot.gallery
        labels = stored_labels(self.snapshot, self.labels, self.allowed)
        if len(labels.names) < 2:
            raise InputError(f"classifying needs two classes, but all are {labels.names[0]!r}")
        known = labels.classes >= 0
        keys, classes = (torch.from_numpy(c[known]).to(gallery.device) for c in labels[:2])
        traits = Traits.cat([self._traits(gallery.read(run)) for run in keys.split(_RUN_ROWS)])
        descriptions = self.descriptions.keeping(keys, len(keys))

        def all_pairs() -> Tensor:
            return self.method.distances(described := descriptions.of(keys)[0], described)

        def between(rows: Tensor, near: Tensor) -> Tensor:
            return scores_among(descriptions, keys[rows], keys[near])

        groups, grouped_by = self._groups(labels, classes, traits.codes)
        examples = Examples.of(traits, classes, all_pairs)
        return _Trained(labels, keys, grouped_by, Classifier.trained(examples, groups, between))

    def _groups(self, labels: StoredLabels, classes: Tensor, codes: Tensor) -> tuple[Tensor, str]:
        """Of the shapes that have a label; and what they were grouped by."""
        known = labels.classes >= 0
        if self.group_by is None:
            return by_picture(
                classes.new_tensor(self._pictures(labels.keys[known])), classes, codes
            )
        if isinstance(self.group_by, str) and self.group_by == NONE:
            return families(torch.full_like(classes, -1), codes), NONE
        given = stored_labels(self.snapshot, self.group_by, self.allowed)
        return families(classes.new_tensor(given.classes[known]), codes), given.how

    def _pictures(self, keys: np.ndarray) -> np.ndarray:
        return picture_numbers(
            (record.id, json.loads(record.metadata) if record.metadata else {})
            for rows in runs(len(keys), _RUN_ROWS)
            for record in self.snapshot.catalogue.shapes(keys[rows])
        )

    def _traits(self, shapes: Shapes) -> Traits:
        return Traits.of(shapes, self.coder, self.snapshot.model)

    def _poll(self, trained: _Trained, shapes: Shapes, own: Tensor | None) -> Poll:
        """Shapes that are examples themselves give their `own` rows, which are left out."""
        examples, traits = trained.classifier.examples, self._traits(shapes)
        near = neighbours_between(traits.codes, examples.traits.codes, POLLED + (own is not None))
        near = near if own is None else near.without(own)
        if not self.method.accepts_codes_of(self.snapshot.model.embedding):
            shapes = uncoded(shapes)

        def measure(rows: Tensor) -> Tensor:
            theirs = self.descriptions.keeping(keys := trained.keys[rows], keys.numel())
            return map_tiles(
                lambda tile: theirs.scores(self.method.describe(shapes[tile]), keys[tile]),
                len(keys), DESCRIBED_BYTES, keys.device,
            )  # fmt: skip

        return examples.poll(traits, near.rows, measure)

    def _named(self, trained: _Trained, polls: list[Poll], queries: list[Id]) -> Predictions:
        catalogue, names = self.snapshot.catalogue, trained.labels.names
        training = trained.labels.how, trained.grouped_by, trained.classifier.trials
        if not polls:
            return Predictions(Prediction, [], {"nearest": {}}, *training)
        (slots, classes, confidence), novel = trained.classifier(poll := Poll.cat(polls))
        champions = trained.keys[poll.champions.gather(1, slots[:, None])[:, 0]]
        columns = confidence.tolist(), novel.tolist(), catalogue.ids(champions.cpu().numpy())
        rows = list(map(Prediction, queries, (names[c] for c in classes.tolist()), *columns))

        shown = int(poll.distances.isfinite().sum(1).min())
        nearest = poll.nearest[:, :shown]
        ids = catalogue.ids(trained.keys[nearest].flatten().cpu().numpy())
        their_classes = trained.classifier.examples.classes[nearest].tolist()
        return Predictions(
            Prediction,
            rows,
            with_fields(Prediction, rows, {"nearest": catalogue}).shapes,
            *training,
            [ids[start : start + shown] for start in range(0, len(ids), shown)],
            [[names[number] for number in numbers] for numbers in their_classes],
            poll.distances[:, :shown].tolist(),
        )


def _fingerprint(source: LabelSource | None) -> object:
    """What changes with the labels. A file or a dict may be edited between calls."""
    if isinstance(source, Mapping):
        return dict(source)
    if not isinstance(source, str | Path):
        return None if source is None else object()  # it will be refused
    return source, Path(source).is_file() and Path(source).read_bytes()
