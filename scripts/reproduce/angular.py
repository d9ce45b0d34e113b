"""The Angular Pattern paper: Tables I to III, Figures 10, 11 and 13, and Table VI's tests."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from sets import Sets, table

from gpushape import trace
from gpushape.descriptors.angular import PATTERNS, all_scales
from gpushape.evaluation.protocols import FiveFold, Folds
from gpushape.geometry import Shapes

NAMES = list(PATTERNS)
TABLE_I = [81.20, 70.20, 74.70, 78.26, 78.55, 76.31, 74.34]
TABLE_II = [84.00, 85.40, 85.59, 86.53, 86.22, 86.15]
TABLE_III = {
    "AP BAP2 BAP4 BAP6 BAP8": 87.04,
    "AP BAP2 BAP4 BAP6 BAP8 BAP10": 86.88,
    "AP BAP2 BAP4 BAP6 BAP8 BAP10 BAP12": 87.03,
    "AP BAP4 BAP6 BAP8 BAP10 BAP12": 86.85,
    "AP BAP6 BAP8 BAP10 BAP12": 86.65,
    "AP BAP6 BAP8": 86.64,
}
# Table VI's first row, less its score for the originals. The paper measured it on TARI-1000.
TURNS = {
    "π/8": (1 / 8, 0.03),
    "π/6": (1 / 6, 0.39),
    "π/4": (1 / 4, 0.36),
    "π/3": (1 / 3, 0.14),
    "3π/8": (3 / 8, 0.12),
}
SIZES = {0.5: 0.24, 2: 0.06}
NOISES = {0.005: 0.01, 0.01: 0.16, 0.02: -0.12, 0.05: -1.11}


def run(sets: Sets) -> None:
    folds = Folds(sets.mpeg7.contours, sets.mpeg7.classes, all_scales())

    def compare(title: str, paper: dict[str, float]) -> dict[str, FiveFold]:
        ours = {names: folds.run(all_scales(names.split())) for names in paper}
        rows = [(names.replace(" ", " + "), paper[names], ours[names].bulls_eye) for names in paper]
        table(title, ["Patterns", "Paper", "gpushape"], rows)
        return ours

    compare("Table I: each pattern alone", dict(zip(NAMES, TABLE_I, strict=True)))
    compare(
        "Table II: AP and one BAP", {f"AP {n}": x for n, x in zip(NAMES[1:], TABLE_II, strict=True)}
    )
    subsets = compare("Table III: subsets of the patterns", TABLE_III)
    robustness(sets, folds, next(iter(subsets.values())))
    sets.figures.mkdir(parents=True, exist_ok=True)
    single_scales(sets, folds).savefig(sets.figures / "single-scales.png", dpi=80)
    growth(folds, dict(list(subsets.items())[:3])).savefig(sets.figures / "selection.png", dpi=80)


def robustness(sets: Sets, folds: Folds, selected: FiveFold) -> None:
    dataset, points = sets.mpeg7.dataset, sets.mpeg7.contours.points
    images = [Image.fromarray(np.pad(mask.numpy() * 255, 2)) for mask, _ in dataset]

    def redrawn(turn: float = 0, size: float = 1) -> Shapes:
        def redraw(image: Image.Image) -> np.ndarray:
            image = image.rotate(math.degrees(turn), Image.Resampling.BILINEAR, expand=True)
            scaled = round(image.width * size), round(image.height * size)
            return np.asarray(image.resize(scaled, Image.Resampling.BILINEAR)) > 127

        with ThreadPoolExecutor() as pool:
            return Shapes.of(trace(list(pool.map(redraw, images))).to(sets.device))

    def shaken(share: float) -> Shapes:
        noise = torch.rand(points.shape, generator=torch.Generator().manual_seed(0)).to(points)
        extent = points.amax(1, keepdim=True) - points.amin(1, keepdim=True)
        return Shapes.of(
            replace(sets.mpeg7.contours, points=points + (noise - 0.5) * share * extent)
        )

    tests = [
        (f"Turned by {name}", paper, redrawn(turn * math.pi))
        for name, (turn, paper) in TURNS.items()
    ]
    tests += [(f"Scaled by {size}", paper, redrawn(size=size)) for size, paper in SIZES.items()]
    tests += [(f"Noise of {share:.1%}", paper, shaken(share)) for share, paper in NOISES.items()]
    scores = [
        (name, paper, folds.score(selected.methods, altered)) for name, paper, altered in tests
    ]
    table(
        "Table VI: rotation, scale and noise",
        ["Test", "Bull's eye", "Change", "The paper's change, on TARI-1000"],
        [(name, x, f"{x - selected.bulls_eye:+.2f}", f"{paper:+.2f}") for name, paper, x in scores],
    )


def single_scales(sets: Sets, folds: Folds) -> Figure:
    figure = Figure(figsize=(12, 5), layout="constrained")
    panels = figure.subplot_mosaic([["AP", *NAMES[1:4]], ["AP", *NAMES[4:]]], sharey=True)
    for name, axes in panels.items():
        scales = all_scales([name])
        matrices = (folds.search.matrices[folds.search.scales.index(scale)] for scale in scales)
        axes.plot([s.step for s in scales], [sets.mpeg7.bulls_eye(m.float()) for m in matrices])
        axes.set(title=f"Figure {10 if name == 'AP' else 11}: {name}", xlabel="scale")
    panels["AP"].set_ylabel("bull's eye (%)")
    return figure


def growth(folds: Folds, results: dict[str, FiveFold]) -> Figure:
    figure = Figure(figsize=(12, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    counts = range(1, 26)
    for names, result in results.items():
        shortened = (
            [replace(m, scales=m.scales[:n], deviations=m.deviations[:n]) for m in result.methods]
            for n in counts
        )
        left.plot(counts, list(map(folds.score, shortened)), label=names)
    left.set(title="Figure 13a", xlabel="scales selected", ylabel="bull's eye (%)")
    left.legend()
    best = next(iter(results.values())).methods
    early = [(fold + 1, s.step) for fold, m in enumerate(best) for s in m.scales[:5] if not s.bits]
    right.scatter(*zip(*early, strict=True))
    right.set(
        title="Figure 13b: AP among the first five",
        xlabel="fold",
        ylabel="scale",
        xticks=range(1, 6),
    )
    return figure
