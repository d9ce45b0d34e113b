"""From masks to descriptors: tracing, closing, angular patterns and shape contexts."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
from harness import Row, Setup, measure, on_all_cores, race, rate, warm
from torch import Tensor

import gpushape
from gpushape.descriptors.angular import GRID, histograms
from gpushape.descriptors.field import edge_field
from gpushape.geometry import Shapes
from gpushape.geometry.closing import close_with_kornia, disk
from gpushape.geometry.lattice import to_steps
from gpushape.geometry.margin import margins
from gpushape.geometry.rolling import roll_disk
from gpushape.methods import get_method

cv2.setNumThreads(1)  # each core gets its own masks instead


def drawn(setup: Setup, count: int, side: int) -> Tensor:
    outlines = gpushape.generate(count, device=setup.device)
    return gpushape.rasterize((outlines * 0.47 + 0.5) * side, (side, side), strokes=True)


def packed(setup: Setup, count: int) -> Shapes:
    return Shapes.of(gpushape.generate(count, device=setup.device))


def largest_contour(mask: np.ndarray) -> np.ndarray:
    found = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return max(found, key=len)[:, 0]


def sampled_contour(mask: np.ndarray) -> np.ndarray:
    z = largest_contour(mask) @ [1, 1j]
    z = np.append(z, z[0])
    arc = np.append(0, np.abs(np.diff(z)).cumsum())
    return np.interp(np.arange(200) * (arc[-1] / 200), arc, z)


def tracing(setup: Setup) -> Iterator[Row]:
    masks = drawn(setup, setup.size(cpu=4096, cuda=16_384), 256)
    arrays = masks.cpu().numpy().view(np.uint8)
    ours = measure(lambda: gpushape.trace(masks, margin=False), setup.device)
    name = f"Tracing and resampling {len(masks):,} masks of 256×256"
    theirs = measure(lambda: on_all_cores(largest_contour, arrays))
    gaps = [
        max(abs(cv2.pointPolygonTest(contour, point, True)) for point in points[::10].tolist())
        for contour, points in zip(theirs.result[:200], ours.result.points.cpu(), strict=False)
    ]
    yield race(name, len(masks), ours, "OpenCV, only tracing, all cores", theirs, max(gaps) < 0.75)
    detailed = measure(lambda: gpushape.trace(masks), setup.device)
    yield Row("The same with the margin, as by default", rate(len(masks), detailed.seconds))
    if setup.device.type == "cpu":
        torch.set_num_threads(1)
        ours = measure(lambda: gpushape.trace(masks, margin=False))
        torch.set_num_threads(setup.cores)
        theirs = measure(lambda: list(map(sampled_contour, arrays)))
        yield race(
            f"{name}, one core", len(masks), ours, "OpenCV + NumPy", theirs, max(gaps) < 0.75
        )


def closing(setup: Setup) -> Iterator[Row]:
    masks, element = drawn(setup, setup.size(cpu=4096, cuda=32_768), 128), disk(2)
    padded = np.pad(masks.cpu().numpy().view(np.uint8), ((0, 0), (9, 9), (9, 9)))
    kernel = element.byte().numpy()

    def with_opencv(mask: np.ndarray) -> np.ndarray:
        return cv2.morphologyEx(mask, cv2.MORPH_CLOSE, kernel, iterations=4)[9:-9, 9:-9]

    ours = measure(lambda: gpushape.close(masks), setup.device)
    name = f"Closing {len(masks):,} masks of 128×128, 5×5 four times"
    theirs = measure(lambda: on_all_cores(with_opencv, padded))
    agrees = np.array_equal(ours.result.cpu(), theirs.result)
    yield race(name, len(masks), ours, "OpenCV, all cores", theirs, agrees)
    few = masks[: len(masks) // 16]
    theirs = measure(lambda: close_with_kornia(few, element, 4), setup.device)
    agrees = torch.equal(ours.result[: len(few)], theirs.result)
    yield race(name, len(masks), ours, "Kornia", theirs, agrees, len(few))


def descriptors(setup: Setup) -> Iterator[Row]:
    """Each kernel beside its definition."""
    shapes = packed(setup, setup.size(cpu=8192, cuda=131_072))
    points, idsc = shapes.lattice(), get_method("idsc")
    radius = torch.full((len(points),), 600.0, dtype=torch.float64, device=setup.device)
    fine, edges = gpushape.resample(points, 1000, margin=False), shapes.edges()
    for name, share, stage in (
        (
            "The edge field",
            1,
            lambda n: edge_field(points[:n], edges._replace(bounds=edges.bounds[: n + 1])).cells,
        ),
        ("The margin", 1, lambda n: margins(fine.points[:n], fine.perimeter[:n])),
        ("Rounding to the lattice", 1, lambda n: to_steps(points[:n])[0]),
        ("AP and BAP at 32 scales", 1, lambda n: histograms(points[:n], GRID)),
        ("Resampling outlines", 1, lambda n: gpushape.resample(points[:n], margin=False).points),
        ("The rolling disk", 1, lambda n: roll_disk(points[:n, ::2], radius[:n])),
        ("IDSC descriptors", 8, lambda n: idsc.describe(shapes[:n]).features),
    ):
        count = max(16, len(points) // share)
        ours = measure(lambda stage=stage, n=count: stage(n), setup.device)
        with gpushape.kernels("never"):
            theirs = measure(lambda stage=stage, n=count // 8: stage(n), setup.device, runs=1)
        agrees = torch.allclose(
            ours.result[: count // 8].double(), theirs.result.double(), atol=1e-6
        )
        yield race(name, count, ours, "plain torch", theirs, agrees, count // 8)


PARTS = [warm(part) for part in (tracing, closing, descriptors)]
