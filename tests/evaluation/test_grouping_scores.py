"""The cheaper figures of docs/collections.md."""

import numpy as np
import pytest

from gpushape import ShapeIndex, evaluate, io


def outlines(data, name):
    batch = io.load(data / "outlines" / f"{name}.npz")
    return batch, [fields["label"] for fields in batch.metadata]


def test_footprints_cluster_by_their_letter(data):
    metrics = pytest.importorskip("sklearn.metrics")
    batch, labels = outlines(data, "buildings")
    index = ShapeIndex()
    index.add(batch)
    for count, least in ((10, 0.995), (None, 0.97)):
        found = [member.cluster for member in index.cluster(count)]
        assert metrics.adjusted_mutual_info_score(labels, found) > least


def test_hearts_are_named_by_who_drew_them(data):
    batch, labels = outlines(data, "hearts")
    assert evaluate(batch, labels).accuracy > 84


def test_leaves_of_new_plants_are_named_with_a_fitting_confidence(data):
    batch, labels = outlines(data, "passiflora")
    plants = np.unique([fields["plant"] for fields in batch.metadata], return_inverse=True)[1]
    index, stored = ShapeIndex(), plants % 4 > 0
    index.add(batch.contours[stored], metadata=np.array(batch.metadata)[stored].tolist())
    found = index.classify(batch.contours[~stored], "label", group_by="plant")
    accuracy = np.mean([row.label for row in found] == np.array(labels)[~stored])
    assert accuracy > 0.74
    assert abs(np.mean([row.confidence for row in found]) - accuracy) < 0.05
