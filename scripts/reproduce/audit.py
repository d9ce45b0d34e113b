"""How well `audit` finds labels that were swapped at random."""

from collections.abc import Iterator, Sequence

import numpy as np
from sets import Sets, table

import gpushape
from gpushape.io.labels import find_labels

SWAPPED, TRIALS = 0.03, 10
SOURCES = {
    "MPEG-7": ("mpeg7", "names"),
    "Swedish Leaf": ("swedish_leaf", "folders"),
    "ETH-80": ("eth80", "categories"),
    "Buildings": ("outlines/buildings.npz", "label"),
    "Glyphs": ("glyphs", "folders"),
    "Passiflora": ("outlines/passiflora.npz", "label"),
    "Hearts": ("outlines/hearts.npz", "label"),
    "Icons": ("icons", "folders"),
    "COCO": ("formats/coco/instances_val2014_100.json", "category"),
}


def run(sets: Sets) -> None:
    header = "Set", "Precision", "Recall", "Doubted with no swaps", "Quiet classes"
    table(f"`label`, with {SWAPPED:.0%} of labels swapped", header, _rows(sets))


def _rows(sets: Sets) -> Iterator[Sequence[object]]:
    for name, (source, how) in SOURCES.items():
        with gpushape.ShapeIndex(device=sets.device) as index:
            index.add(sets.root / source)
            yield name, *scores(index, how)


def scores(index: gpushape.ShapeIndex, how: str) -> Sequence[object]:
    ids = index.ids()
    names, true = np.unique(find_labels(ids, how, index.metadata(ids)), return_inverse=True)
    right = doubted = 0
    for seed in range(100, 100 + TRIALS):  # other seeds than it was tuned on
        random, given = np.random.default_rng(seed), true.copy()
        rows = random.choice(len(ids), round(SWAPPED * len(ids)), replace=False)
        given[rows] = (true[rows] + random.integers(1, len(names), len(rows))) % len(names)
        found = _doubted(index.audit(labels=dict(zip(ids, names[given].tolist(), strict=True))))
        right, doubted = right + len(found & {ids[row] for row in rows}), doubted + len(found)
    clean = index.audit(labels=how)
    precision = right / doubted if doubted else "–"
    quiet = f"{len(clean.quiet)} of {len(names)}"
    return precision, right / (TRIALS * len(rows)), f"{len(_doubted(clean))} of {len(ids):,}", quiet


def _doubted(found: gpushape.index.Findings) -> set[str | int]:
    return {row.id for row in found if row.finding == "label"}
