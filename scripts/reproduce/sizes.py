"""What re-ranking and a fit without labels do to collections whose classes are small."""

import torch
from sets import Sets, table

from gpushape import evaluate, fit
from gpushape.io.datasets import ShapeFolder


def run(sets: Sets) -> None:
    rows, generator = [], torch.Generator().manual_seed(1)
    for name, sizes in (("mpeg7", (2, 3, 5, 10)), ("icons", (2, 5)), ("glyphs", (2, 5))):
        dataset = ShapeFolder(sets.root / name)
        contours, classes = dataset.contours().to(sets.device), torch.tensor(dataset.targets)
        shuffled = torch.randperm(len(classes), generator=generator)
        for size in sizes:
            kept = torch.cat([shuffled[classes[shuffled] == c][:size] for c in classes.unique()])
            sample = contours[kept], classes[kept]
            scores = (
                evaluate(*sample),
                evaluate(*sample, rerank="lcdp"),
                evaluate(*sample, "fast"),
                evaluate(*sample, "fast", model=fit(sample[0])),
            )
            cells = (f"{s.mean_average_precision:.1f}; {s.recognition:.1f}" for s in scores)
            rows.append([name, size, *cells])
    table(
        "Small classes", ["Set", "Class size", "`accurate`", "+ LCDP", "`fast`", "Refitted"], rows
    )
