"""From masks to descriptors: tracing, closing and angular patterns. Peers use every core."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import scenes
import torch
from harness import Row, Setup, Timing, measure, race, warm
from jobs import lies_on_contour
from torch import Tensor

import gpushape
from gpushape.descriptors.angular import GRID, histograms
from gpushape.geometry import Shapes
from gpushape.geometry.closing import close_with_kornia, disk
from gpushape.geometry.sampling import sample_rings


def drawn(setup: Setup, count: int, side: int) -> Tensor:
    outlines = gpushape.generate(count, device=setup.device)
    return gpushape.rasterize((outlines * 0.47 + 0.5) * side, (side, side), strokes=True)


def packed(setup: Setup, count: int) -> Shapes:
    return Shapes.of(gpushape.generate(count, device=setup.device))


def tracing(setup: Setup) -> Iterator[Row]:
    """`jobs.tracing` times the default, which also describes the margin."""
    arrays = np.stack([*scenes.masks(setup, setup.size(cpu=8192, cuda=32_768), 256, 256)])
    masks = torch.from_numpy(arrays > 0).to(setup.device)
    ours = measure(lambda: gpushape.trace(masks, margin=False), setup.device)
    theirs = scenes.in_processes(lambda n: scenes.outer_contours(arrays[n]), len(arrays))
    agrees = all(map(lies_on_contour, ours.result.points[:200].cpu(), arrays))
    name = f"`trace(margin=False)`: {len(masks):,} masks of 256×256 ({scenes.subject(setup)})"
    yield race(name, len(masks), ours, "OpenCV, only outer contours", theirs, agrees)


def closing(setup: Setup) -> Iterator[Row]:
    arrays = np.stack([*scenes.masks(setup, setup.size(cpu=4096, cuda=32_768), 128, 128)]) // 255
    masks, element = torch.from_numpy(arrays > 0).to(setup.device), disk(2)
    padded, kernel = np.pad(arrays, ((0, 0), (9, 9), (9, 9))), element.byte().numpy()

    def with_opencv(number: int) -> np.ndarray:
        return cv2.morphologyEx(padded[number], cv2.MORPH_CLOSE, kernel, iterations=4)[9:-9, 9:-9]

    ours = measure(lambda: gpushape.close(masks), setup.device)
    name, few = f"Closing {len(masks):,} masks of 128×128, 5×5 four times", len(masks) // 16
    theirs = scenes.in_processes(with_opencv, len(masks))
    agrees = np.array_equal(ours.result[:few].cpu(), [*map(with_opencv, range(few))])
    yield race(name, len(masks), ours, "OpenCV", theirs, agrees)
    mode, theirs = at_its_best(lambda: close_with_kornia(masks[:few], element, 4), setup)
    agrees = torch.equal(ours.result[:few], theirs.result)
    yield race(name, len(masks), ours, f"Kornia, {mode}", theirs, agrees, few)


def descriptors(setup: Setup) -> Iterator[Row]:
    """The kernels that encoding spends most on, beside their definitions."""
    points = packed(setup, setup.size(cpu=8192, cuda=131_072)).lattice()
    few = points[: len(points) // 8]

    def ring_arguments(given: Tensor) -> tuple[Tensor, Tensor, int]:
        bounds = torch.arange(len(given) + 1, device=given.device) * given.shape[1]
        return given.double().view(-1, 2), bounds, 200

    for name, stage, arguments in (
        ("AP and BAP at 32 scales", histograms, lambda given: (given, GRID)),
        ("Resampling outlines", sample_rings, ring_arguments),
    ):
        ours = measure(partial(stage, *arguments(points)), setup.device)
        mode, theirs = at_its_best(partial(stage.__wrapped__, *arguments(few)), setup)
        a, b = (t.result if isinstance(t.result, Tensor) else t.result[0] for t in (ours, theirs))
        agrees = torch.allclose(a[: len(few)].double(), b.double(), atol=1e-6)
        yield race(name, len(points), ours, f"plain torch, {mode}", theirs, agrees, len(few))


def at_its_best(function: Callable[[], Any], setup: Setup) -> tuple[str, Timing]:
    """Through `torch.compile`, whose own time is not counted, unless that is the slower way."""
    modes = {"compiled": torch.compile(function), "eager (compiled is slower)": function}
    with warnings.catch_warnings(action="ignore"):  # about what it leaves to eager torch
        timings = {mode: measure(run, setup.device) for mode, run in modes.items()}
    return min(timings.items(), key=lambda pair: pair[1].seconds)


PARTS = [warm(part) for part in (tracing, closing, descriptors)]
