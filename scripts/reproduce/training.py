"""How near `ShapeLoss` brings outlines to unrelated targets, in 300 steps of Adam."""

import torch
from sets import Sets, table
from torch import Tensor

from gpushape import ShapeLoss, generate, paired
from gpushape.io.datasets import MPEG7

PAIRS, STEPS = 100, 300


def run(sets: Sets) -> None:
    start, generated = (generate(PAIRS, seed).to(sets.device) for seed in (1001, 1002))
    silhouettes = MPEG7(sets.root / "mpeg7").contours().points[::14].to(start)
    silhouettes -= silhouettes.mean(1, keepdim=True)
    silhouettes /= silhouettes.abs().amax((1, 2), keepdim=True)
    rows = []
    for name, targets in {"Generated": generated, "MPEG-7": silhouettes}.items():
        for rate in (0.001, 0.003, 0.01, 0.03):
            gain = paired(start, targets) / paired(descend(start, targets, rate), targets)
            shares = (f"{(gain >= times).sum()}" for times in (3, 10))
            rows.append([name, str(rate), f"{gain.median():.1f}×", *shares])
    table("Adam on outlines", ["Targets", "Learning rate", "Median", "3×", "10×"], rows)


def descend(start: Tensor, targets: Tensor, rate: float) -> Tensor:
    points = start.clone().requires_grad_()
    optimiser, loss = torch.optim.Adam([points], rate), ShapeLoss(reduction="sum")
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss(points, targets).backward()
        optimiser.step()
    return points.detach()
