"""Shapes with holes and parts, and the sets of outlines that guard against seeing too much."""

import numpy as np
import torch
from sets import Sets, table
from torch import Tensor

from gpushape import ShapeIndex, io, pairwise
from gpushape.evaluation.metrics import precisions
from gpushape.io.datasets import ShapeFolder
from gpushape.methods.validation import average_precisions

OUTLINE_SETS = ("passiflora", "buildings", "hearts", "tari56")


def run(sets: Sets) -> None:
    rows = []
    for name in ("icons", "glyphs"):
        dataset = ShapeFolder(sets.root / name)
        contours, index = dataset.contours().to(sets.device), ShapeIndex(device=sets.device)
        index.add(contours)
        classes = numbered([dataset.classes[target] for target in dataset.targets], sets)
        for flags in ({"outer_only": True}, {}, {"upright": True}):
            matrices = [pairwise(contours, method=m, **flags) for m in ("accurate", "fast")]
            found = index.search(contours[::8], **flags).distances
            recall = (
                (found <= matrices[0][::8].topk(10, largest=False).values[:, -1:]).double().mean()
            )
            cells = (by_halves(matrix, classes) for matrix in matrices)
            rows.append([f"{name} {''.join(flags)}", *cells, 100 * float(recall)])
    table("Holes and parts", ["Set", "`accurate`", "`fast`", "Recall in an index"], rows)

    rows = []
    for name in OUTLINE_SETS:
        batch = io.load(sets.root / "outlines" / f"{name}.npz")
        classes = numbered([fields["label"] for fields in batch.metadata], sets)
        plants, same = plants_of(batch, sets), classes[:, None] == classes
        kin = same & (plants[:, None] != plants)
        matrices = (
            pairwise(batch.contours.to(sets.device), method=m) for m in ("accurate", "fast")
        )
        scores = (100 * float(average_precisions(m, kin, ~same).nanmean()) for m in matrices)
        rows.append([name, *scores])
    table("Outlines", ["Set", "`accurate`", "`fast`"], rows)


def numbered(labels: list[str], sets: Sets) -> Tensor:
    return torch.from_numpy(np.unique(labels, return_inverse=True)[1]).to(sets.device)


def plants_of(batch: io.Batch, sets: Sets) -> Tensor:
    """Leaves of one plant are too alike to count as finds. Other shapes each stand alone."""
    return numbered([fields.get("plant", row) for row, fields in enumerate(batch.metadata)], sets)


def by_halves(distances: Tensor, classes: Tensor) -> str:
    """The mAP of all queries, then of the classes that were tuned on, and of the others."""
    scores = 100 * precisions(distances, classes)[:, 0]
    tuned, others = (scores[classes % 2 == half].mean() for half in (0, 1))
    return f"{scores.mean():.1f} ({tuned:.1f}; {others:.1f})"
