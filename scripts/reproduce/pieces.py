"""How often a piece finds the shape that it was cut from."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import torch.nn.functional as F
from sets import Sets, table
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import rotate

import gpushape
from gpushape.io.datasets import ETH80, MPEG7, ShapeFolder, SwedishLeaf

QUERIES, SIDE, STRANGERS = 200, 320, 100_000

Cut = Callable[[Tensor, int], Tensor]  # from a turned mask and the query's number


def run(sets: Sets) -> None:
    torch.manual_seed(19)
    rows = []
    for name, dataset, cuts in (
        ("Swedish Leaf", SwedishLeaf(sets.root / "swedish_leaf"), CUTS),
        ("MPEG-7", MPEG7(sets.root / "mpeg7"), CUTS),
        ("ETH-80", ETH80(sets.root / "eth80"), AREAS),
        ("Glyphs", ShapeFolder(sets.root / "glyphs"), AREAS),
        ("Icons", ShapeFolder(sets.root / "icons"), AREAS),
    ):
        index = gpushape.ShapeIndex(device=sets.device)
        index.add(dataset.contours())
        asked = {kind: _pieces(dataset, cut) for kind, cut in cuts.items()}
        rows += [[name, kind, *_scores(index, dataset, *asked[kind])] for kind in cuts]
        if name == "Swedish Leaf":
            index.add(gpushape.generate(STRANGERS, device=sets.device))
            kind = next(iter(cuts))
            rows.append(
                [
                    f"The same, and {STRANGERS:,} generated",
                    kind,
                    *_scores(index, dataset, *asked[kind]),
                ]
            )
    header = [
        "Set",
        "Piece",
        "Source first",
        "Class first",
        "Source first without `--partial`",
        "Distances",
    ]
    table("Pieces", header, rows)


def cut_away(kept: float) -> Cut:
    """In turn, by a straight cut and by a round bite that is centred on the outline."""

    def cut(mask: Tensor, number: int) -> Tensor:
        pixels = mask.nonzero()
        angle = 2 * math.pi * torch.rand(())
        along = pixels.float() @ torch.stack([angle.cos(), angle.sin()])
        far = (pixels - pixels[along.argmin()]).float().norm(dim=1) if number % 2 else along
        return mask.index_put(tuple(pixels.T), far > far.quantile(1 - kept))

    return cut


def cut_by_frame(mask: Tensor, number: int) -> Tensor:
    """60% is kept. Each side of the picture cuts in turn."""
    return mask[int(mask.nonzero()[:, 0].float().quantile(0.4)) :].rot90(number % 4)


def open_stretch(mask: Tensor, number: int) -> Tensor:
    """A third of the outline, in either direction."""
    points = gpushape.trace(mask, 600).points[0].roll(int(torch.randint(600, ())), 0)
    return points[:200].flip(0) if number % 2 else points[:200]


AREAS = {"60% of the area": cut_away(0.6), "40% of the area": cut_away(0.4)}
CUTS = AREAS | {
    "20% of the area": cut_away(0.2),
    "60%, cut by the frame": cut_by_frame,
    "A third of the outline, open": open_stretch,
}


def _pieces(dataset: ShapeFolder, cut: Cut) -> tuple[Tensor, list[Tensor]]:
    sources = torch.randperm(len(dataset))[:QUERIES]
    masks = (_turned(dataset[source][0]) for source in sources.tolist())
    return sources, [cut(mask, number) for number, mask in enumerate(masks)]


def _turned(mask: Tensor) -> Tensor:
    """Drawn again, SIDE pixels long and at any angle."""
    (top, left), (bottom, right) = mask.nonzero().aminmax(dim=0)
    crop = mask[None, None, top : bottom + 1, left : right + 1].float()
    crop = F.interpolate(crop, scale_factor=SIDE / max(crop.shape), mode="bilinear", antialias=True)
    angle = 360 * float(torch.rand(()))
    return rotate(F.pad(crop, (4,) * 4), angle, InterpolationMode.BILINEAR, expand=True)[0, 0] > 0.5


def _scores(
    index: gpushape.ShapeIndex, dataset: ShapeFolder, sources: Tensor, pieces: list[Tensor]
) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        queries: list[Tensor] | list[Path] = pieces
        if pieces[0].is_floating_point():  # stretches are read from text files
            queries = [Path(folder, f"{number}.txt") for number in range(len(pieces))]
            for path, points in zip(queries, pieces, strict=True):
                np.savetxt(path, points.numpy(), "%.2f")
        found = index.search(queries, k=2, partial=True)
    first, whole = (torch.tensor(r.ids)[:, 0] for r in (found, index.search(pieces, k=1)))
    classes = F.pad(torch.tensor(dataset.targets), (0, STRANGERS), value=-1)
    for hits in (first == sources, classes[first] == classes[sources], whole == sources):
        yield f"{100 * hits.float().mean():.1f}"
    yield "; ".join(f"{distance:.2f}" for distance in found.distances.median(0).values)
