"""What a training loop pays for `ShapeLoss`, and a validation loop for `paired`."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F
from geometry import drawn
from harness import Row, Setup, duration, measure, race, warm
from torch import Tensor

import gpushape

BATCH, SIDE = 32, 256


def loss(setup: Setup) -> Iterator[Row]:
    """No other library has this loss, so cross-entropy's time is shown only for scale."""
    masks, targets = drawn(setup, 2 * BATCH, SIDE).split(BATCH)
    logits = F.avg_pool2d(masks.float(), 5, 1, 2) * 8 - 4
    with_part = logits.clone()
    with_part[:, 5:40, 5:40] = 4
    outlines, others = gpushape.generate(2 * BATCH, device=setup.device).split(BATCH)

    def step(function: torch.nn.Module, predictions: Tensor, wanted: Tensor) -> float:
        def once() -> None:
            function(predictions.detach().requires_grad_(), wanted).backward()

        return measure(once, setup.device, runs=1 if setup.quick else 15).seconds

    usual = step(torch.nn.BCEWithLogitsLoss(), logits, targets.float())
    for name, pair in {
        f"masks of {SIDE}×{SIDE}": (logits, targets),
        "such masks, each with a second part": (with_part, targets),
        "such masks of pure noise": (torch.randn_like(logits), targets),
        "outlines of 200 points": (outlines, others),
    }.items():
        seconds = step(gpushape.ShapeLoss(logits=True), *pair)
        scale = f"cross-entropy: {duration(usual)}" if pair[0] is logits else ""
        yield Row(f"`ShapeLoss`, forward and backward: {BATCH} {name}", duration(seconds), scale)


def metric(setup: Setup) -> Iterator[Row]:
    def by_diagonals(a: Tensor, b: Tensor, method: str) -> Tensor:
        batches = zip(a.split(BATCH), b.split(BATCH), strict=True)
        return torch.cat([gpushape.pairwise(*pair, method).diagonal() for pair in batches])

    for count in (BATCH, setup.size(cpu=1024, cuda=16_384)):
        a, b = drawn(setup, 2 * count, SIDE).split(count)
        for method in ("accurate", "fast"):
            ours, theirs = (
                measure(partial(call, a, b, method), setup.device)
                for call in (gpushape.paired, by_diagonals)
            )
            name = f"`paired`, `{method}`: {count:,} pairs of {SIDE}×{SIDE} masks"
            peer = f"diagonals of `pairwise`, {BATCH} at a time"
            yield race(name, count, ours, peer, theirs, torch.allclose(ours.result, theirs.result))


PARTS = [warm(loss), warm(metric)]
