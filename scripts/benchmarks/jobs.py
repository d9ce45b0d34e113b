"""Whole jobs on every core, beside peers that do only a part of each.

The races use only the public interface, so that any release can be timed. An index is timed from
its creation until it is closed on disk, with the start of its workers.
"""

import json
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import pyarrow as pa
import torch
from harness import Row, Setup, Timing, measure, race, warm, with_folder
from PIL import Image
from pyarrow import parquet
from pycocotools import mask as coco
from scenes import in_processes, masks, outer_contours, polygons, subject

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


@with_folder
def parent(setup: Setup, folder: Path) -> Iterator[Row]:
    """What no number of workers can share: the calling process's CPU time, on all its threads.

    The same 1,000 small masks repeat, since only the workers look at them.
    """
    count, distinct = setup.size(cpu=50_000, cuda=200_000), setup.size(1000, 1000)

    def cost(source: Path) -> tuple[float, int]:
        with gpushape.ShapeIndex(f"{source}.index", setup.device) as index:
            start = time.process_time()
            added = index.add_files(source, workers=max(setup.cores, 2)).added
            return time.process_time() - start, added

    def costs(place: Path, count: int) -> Iterator[tuple[str, tuple[float, int]]]:
        numbers = np.arange(count)
        names = [f"shape-{number}" for number in numbers]
        fields = {"label": numbers % 80, "score": numbers / count, "split": "train"}
        given = {"tensors": (numbers.tolist(), {}), "tensors with metadata": (names, fields)}
        for kind, columns in given.items():  # so brief that fresh memory sways a single run
            yield kind, sorted(_storing(place / f"{kind} {n}", *columns) for n in range(5))[2]
        for kind, source in _repeating(setup, place, count, distinct).items():
            yield kind, cost(source)

    list(costs(folder / "warming", distinct))
    for kind, (seconds, added) in costs(folder / "timed", count):
        figure = f"{seconds / count * 1e6:.1f} µs a shape"
        yield Row(f"Serial work in indexing {count:,} {kind}", figure, agrees=added == count)


def _storing(path: Path, ids: list[Any], fields: dict[str, Any]) -> tuple[float, int]:
    """`add` without its tensor work, which no public call leaves out."""
    from gpushape.index import given
    from gpushape.index import ids as checks
    from gpushape.index.storage.store import Folder
    from gpushape.index.writing import reconcile, rows, writer

    gpushape.ShapeIndex(path, "cpu").close()
    count, repeated = len(ids), np.arange(len(ids)) % 1000
    with writer.changing(store := Folder(path)) as change:
        few = rows.Rows.of(gpushape.resample(gpushape.generate(1000)), [], [])
        shapes = few.encoded(store.model(change.catalogue)).shapes[repeated]
        start, texts = time.process_time(), [None] * count
        if fields:
            ids = checks.distinct_ids(ids, count)
            texts = given.metadata_texts(given.metadata_rows(fields, count))
        ready = rows.Rows(ids, texts, few.measures[repeated], shapes)
        added = reconcile.reconcile(change, ready, [None] * count).summary.added
    return time.process_time() - start, added


def _repeating(setup: Setup, folder: Path, count: int, distinct: int) -> dict[str, Path]:
    (loose := folder / "masks").mkdir(parents=True)
    drawn = [*masks(setup, distinct, 160, 160)]
    runs = [coco.encode(mask.T) for mask in drawn]
    forms = {
        "run lengths": [{**each, "counts": each["counts"].decode()} for each in runs],
        "polygons": [
            [ring.round(2).ravel().tolist() for ring in rings]
            for rings in polygons(setup, distinct, 160, 160)
        ],
    }
    sources = {}
    for form, shapes in forms.items():
        listed = [
            {"id": n, "image_id": n // 8, "segmentation": shapes[n % distinct]}
            for n in range(count)
        ]
        path = sources[f"{form} from COCO"] = folder / f"{form}.json"
        path.write_text(json.dumps({"annotations": listed}))
        if form == "run lengths":
            path = sources[f"{form} from Parquet"] = folder / f"{form}.parquet"
            parquet.write_table(pa.Table.from_pylist(listed), path)
    pictures = [cv2.imencode(".png", mask)[1].tobytes() for mask in drawn]
    for number in range(count):
        (loose / f"{number:06}.png").write_bytes(pictures[number % distinct])
    tar = Path(shutil.make_archive(str(loose), "tar", loose))
    return sources | {"PNG files": loose, "PNGs from a tar": tar}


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


PARTS = [warm(part) for part in (png, run_lengths, parent, tracing)]
