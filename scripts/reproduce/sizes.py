"""What re-ranking and a fit without labels do to collections with classes of any size."""

import torch
from sets import Sets, table

from gpushape import evaluate, fit
from gpushape.io.datasets import ShapeFolder

SIZES = {
    "mpeg7": (2, 3, 5, 10, "uneven"),
    "icons": (2, 5),
    "glyphs": (2, 5, "uneven"),
    "swedish_leaf": (3, 75),
}


def run(sets: Sets) -> None:
    rows, generator = [], torch.Generator().manual_seed(1)
    for name, sizes in SIZES.items():
        dataset = ShapeFolder(sets.root / name)
        contours, classes = dataset.contours().to(sets.device), torch.tensor(dataset.targets)
        shuffled = torch.randperm(len(classes), generator=generator)
        for size in sizes:
            members = [shuffled[classes[shuffled] == c] for c in classes.unique()]
            if size == "uneven":
                shares = torch.rand(len(members), generator=generator).tolist()
                kept = torch.cat(
                    [
                        m[: round(2 * (len(m) / 2) ** s)]
                        for m, s in zip(members, shares, strict=True)
                    ]
                )
            else:
                kept = torch.cat([m[:size] for m in members])
            sample = contours[kept], classes[kept]
            scores = (
                evaluate(*sample),
                evaluate(*sample, rerank="lcdp"),
                evaluate(*sample, "fast"),
                evaluate(*sample, "fast", model=fit(sample[0])),
            )
            cells = (f"{s.mean_average_precision:.1f}; {s.recognition:.1f}" for s in scores)
            rows.append([name, size, *cells])
    table("Class sizes", ["Set", "Class size", "`accurate`", "+ LCDP", "`fast`", "Refitted"], rows)
