"""Whole jobs on every core, beside peers that do only a part of each.

Only the public interface is used, so that any release can be timed. An index is timed from its
creation until it is closed on disk, with the start of its workers.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import torch
from harness import Row, Setup, Timing, measure, race, warm, with_folder
from PIL import Image
from pycocotools import mask as coco
from scenes import in_processes, masks, outer_contours, subject

import gpushape


@with_folder
def png(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(cpu=10_000, cuda=100_000)
    (source := folder / "masks").mkdir()
    paths = [str(source / f"{number:06}.png") for number in range(count)]
    for path, mask in zip(paths, masks(setup, count, 480, 640), strict=True):
        Image.fromarray(mask).save(path)

    def decode(number: int) -> None:
        with Image.open(paths[number]) as image:
            image.load()

    ours, theirs = indexed(setup, source), in_processes(decode, count)
    name = f"Indexing {count:,} PNG masks of 640×480 ({subject(setup)})"
    yield race(name, count, ours, "Pillow, only decoding", theirs, ours.result == count)


@with_folder
def run_lengths(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(cpu=10_000, cuda=100_000)
    encoded = [coco.encode(mask.T) for mask in masks(setup, count, 2250, 1500)]
    encoded = [{**runs, "counts": runs["counts"].decode()} for runs in encoded]
    annotations = [{"id": n, "image_id": n // 50, "segmentation": r} for n, r in enumerate(encoded)]
    (source := folder / "masks.json").write_text(json.dumps({"annotations": annotations}))

    def trace(number: int) -> None:
        outer_contours(coco.decode(encoded[number]).T)  # transposed, it needs no copy

    ours, theirs = indexed(setup, source), in_processes(trace, few := count // 10)
    name = f"Indexing {count:,} run-length masks of 1500×2250 ({subject(setup)})"
    peer = "pycocotools + OpenCV, only tracing"
    yield race(name, count, ours, peer, theirs, ours.result == count, few)


def tracing(setup: Setup) -> Iterator[Row]:
    for height, width, count in (256, 256, 8192), (480, 640, 2048):
        arrays = np.stack([*masks(setup, setup.size(count, 4 * count), height, width)])
        batch = torch.from_numpy(arrays > 0).to(setup.device)
        ours = measure(lambda batch=batch: gpushape.trace(batch), setup.device)
        theirs = in_processes(lambda n, arrays=arrays: outer_contours(arrays[n]), len(arrays))
        agrees = all(map(lies_on_contour, ours.result.points[:200].cpu(), arrays))
        name = f"`trace`: {len(arrays):,} masks of {width}×{height} ({subject(setup)})"
        yield race(name, len(arrays), ours, "OpenCV, only outer contours", theirs, agrees)


def indexed(setup: Setup, source: Path) -> Timing:
    def build() -> int:
        with (
            TemporaryDirectory(dir=source.parent) as path,
            gpushape.ShapeIndex(path, setup.device) as index,
        ):
            return index.add(source).added

    return measure(build)


def lies_on_contour(points: torch.Tensor, mask: np.ndarray) -> bool:
    """OpenCV walks through the outermost pixels, and gpushape around them."""
    return any(
        all(abs(cv2.pointPolygonTest(contour, xy, True)) < 0.75 for xy in points[::10].tolist())
        for contour in outer_contours(mask)
    )


PARTS = [warm(part) for part in (png, run_lengths, tracing)]
