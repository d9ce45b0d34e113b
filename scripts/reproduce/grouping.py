"""How well `cluster` finds the public sets' classes, and `classify` names them."""

from typing import NamedTuple

import numpy as np
import torch
from sets import Sets, table
from sklearn.metrics import adjusted_mutual_info_score

from gpushape import Contours, ShapeIndex, evaluate, io
from gpushape.evaluation.metrics import calibration_error
from gpushape.io.datasets import ShapeFolder
from gpushape.methods.classifier import folds_of


class Collection(NamedTuple):
    name: str
    contours: Contours
    labels: np.ndarray  # numbered
    groups: np.ndarray

    @classmethod
    def of(cls, name: str, contours: Contours, labels: list, groups: list | None) -> "Collection":
        columns = labels, groups or range(len(labels))
        return cls(name, contours, *(np.unique(c, return_inverse=True)[1] for c in columns))

    def index(self, rows: np.ndarray | slice, sets: Sets) -> ShapeIndex:
        index = ShapeIndex(device=sets.device)
        fields = {"label": self.labels[rows], "group": self.groups[rows]}
        index.add(self.contours[rows], metadata=fields)
        return index


def run(sets: Sets) -> None:
    every = collections(sets)
    header = ["Set", "Classes", "AMI, count given", "AMI, no count", "Clusters found"]
    table("Clustering", header, (clustering(found, sets) for found in every))
    header = ["Set", "Accuracy", "Calibration error"]
    table("Classifying, in ten folds", header, (folds(found, sets) for found in every))
    posed = (found for found in every if found.name in ("passiflora", "hearts", "glyphs"))
    table("The same, upright", header, (folds(found, sets, upright=True) for found in posed))
    header = ["Set", "Accuracy", "Mean confidence", "Calibration error", "False alarms", "Caught"]
    table("Half stored, a fifth of the classes hidden", header, (halves(c, sets) for c in every))

    header = ["Set", "Grouped by", "Accuracy", "Mean confidence"]
    files = "lvis_val_100.json", "instances_val2014_100.json"
    table("New photos", header, (photos(f, how, sets) for f in files for how in (None, "none")))

    leaves = every[1]
    known = np.arange(len(leaves.labels)) % 75 < 25
    found = leaves.index(known, sets).classify(leaves.contours[~known])
    right = np.mean([row.label for row in found] == leaves.labels[~known])
    table("Swedish Leaf's own protocol", ["Accuracy"], [[100 * float(right)]])


def collections(sets: Sets) -> list[Collection]:
    found = [
        Collection.of(
            name, own.contours, own.dataset.targets, getattr(own.dataset, "objects", None)
        )
        for name, own in (
            ("MPEG-7", sets.mpeg7),
            ("Swedish Leaf", sets.leaves),
            ("ETH-80", sets.eth80),
        )
    ]
    for name in ("buildings", "passiflora", "hearts", "tari56"):
        batch = io.load(sets.root / "outlines" / f"{name}.npz")
        labels, plants = (
            [f[key] for f in batch.metadata if key in f] for key in ("label", "plant")
        )
        found.append(Collection.of(name, batch.contours, labels, plants))
    for name in ("glyphs", "icons"):
        dataset = ShapeFolder(sets.root / name)
        found.append(Collection.of(name, dataset.contours(), dataset.targets, None))
    return found


def clustering(found: Collection, sets: Sets) -> list[object]:
    index, count = found.index(slice(None), sets), int(found.labels.max()) + 1
    results = index.cluster(count), index.cluster()
    groups = ([member.cluster for member in result] for result in results)
    scores = (100 * adjusted_mutual_info_score(found.labels, group) for group in groups)
    return [found.name, count, *scores, len(results[1].sizes)]


def folds(found: Collection, sets: Sets, upright: bool = False) -> list[object]:
    contours = found.contours.to(sets.device)
    groups = found.groups if found.groups.max() + 1 < len(contours) else None
    scores = evaluate(contours, found.labels, group_by=groups, upright=upright)
    return [found.name, scores.accuracy, scores.calibration_error]


def halves(found: Collection, sets: Sets) -> list[object]:
    """The queries come from other groups than the stored shapes, and some from other classes."""
    known = found.labels % 5 != 4
    stored = known & (folds_of(*map(torch.tensor, (found.labels, found.groups))).numpy() % 2 == 0)
    rows = found.index(stored, sets).classify(found.contours[~stored], group_by="group")
    _, labels, confidence, novel, _ = map(np.array, zip(*rows, strict=True))
    truth = found.labels[~stored]
    known, right = np.isin(truth, found.labels[stored]), labels == truth
    error = calibration_error(torch.tensor(confidence[known]), torch.tensor(right[known]))
    shares = right[known], confidence[known], novel[known], novel[~known]
    accuracy, sure, alarms, caught = (100 * float(share.mean()) for share in shares)
    return [found.name, accuracy, sure, error, alarms, caught]


def photos(file: str, group_by: str | None, sets: Sets) -> list[object]:
    """Every other photo is stored. The rest are queries, those of unseen classes too."""
    batch, index = io.load(sets.root / "formats" / "coco" / file), ShapeIndex(device=sets.device)
    fields = np.array(batch.metadata)
    stored = np.unique([f["image_id"] for f in fields], return_inverse=True)[1] % 2 == 0
    index.add(batch.contours[stored], metadata=fields[stored].tolist())
    rows = index.classify(batch.contours[~stored], group_by=group_by)
    right = [row.label == f["category"] for row, f in zip(rows, fields[~stored], strict=True)]
    shares = right, [row.confidence for row in rows]
    return [file, rows.grouped_by, *(100 * float(np.mean(share)) for share in shares)]
