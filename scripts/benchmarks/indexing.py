"""The index: building, duplicates, and every command from a cold start."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import Row, Setup, duration, measure, rate, with_folder
from PIL import Image

import gpushape
from gpushape import io
from gpushape.io.labels import find_labels

GENERATED_AT_ONCE = 20_000

# Each runs in a fresh process, and prints JSON.
BUILD = """
import json, sys, time, gpushape
from pathlib import Path
path, device, count, step = *sys.argv[1:3], *map(int, sys.argv[3:])
with gpushape.kernels("always"):
    gpushape.ShapeIndex(None, device).add(gpushape.generate(step, device=device))
    seconds = 0.0
    with gpushape.ShapeIndex(path, device) as index:
        for start in range(0, count, step):
            shapes = gpushape.generate(min(step, count - start), start, device)
            begun = time.perf_counter()
            index.add(shapes)
            seconds += time.perf_counter() - begun
# Unlike getrusage's figure, this one owes nothing to the parent process.
peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(json.dumps([seconds, int(peak) * 1024]))
"""


def disk(setup: Setup, folder: Path) -> Iterator[Row]:
    model = len(gpushape.Model.default().to_bytes())
    for name in ("mpeg7", "icons") if setup.data else ():
        with gpushape.ShapeIndex(folder / name, setup.device) as index:
            count = index.add(setup.data / name).added
        yield Row(f"Disk for each of {name}", f"{(size_of(folder / name) - model) / count:,.0f} B")


def scaling(setup: Setup, folder: Path) -> Iterator[Row]:
    """Distinct generated shapes, at sizes ten times apart."""
    largest = setup.size(cpu=1_000_000, cuda=10_000_000)
    before = None
    for count in (largest // 10, largest):
        path, step = folder / str(count), min(GENERATED_AT_ONCE, largest // 10)
        seconds, peak = in_process(BUILD, path, setup.device, count, step)
        figure = f"{duration(seconds)}, {rate(count, seconds)}, {size_of(path) / count:,.0f} B each"
        yield Row(f"Building an index of {count:,} outlines", figure, peak_bytes=peak)
        if before:
            growth = f"{seconds / before[0]:.1f}× the time, {peak / before[1]:.2f}× the memory"
            yield Row("Ten times the shapes", growth)
        before = seconds, peak


def duplicates(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(cpu=100_000, cuda=100_000)
    rectangle = torch.tensor([[0.0, 0], [2, 0], [2, 1], [0, 1]])
    for name, shapes in {
        "identical rectangles": rectangle.expand(count, 4, 2),
        "distinct shapes": gpushape.generate(count),
    }.items():
        index = gpushape.ShapeIndex(None, setup.device)
        index.add(shapes)
        for job in (index.duplicates, index.outliers):
            timing = measure(job, setup.device, runs=1, warm=False)
            figure = f"{duration(timing.seconds)}, {len(timing.result):,} rows"
            yield Row(f"`{job.__name__}` of {count:,} {name}", figure, peak_bytes=timing.peak_bytes)
    if setup.data:
        for name in ("mpeg7", "swedish_leaf", "icons", "glyphs"):
            yield from planted(setup, setup.data / name)
        yield from small_objects(setup, setup.data / "formats" / "coco" / "lvis_val_100.json")


def small_objects(setup: Setup, source: Path) -> Iterator[Row]:
    """Annotations that are not copies, and then redrawn copies of those under 32×32 pixels."""
    batch = io.load(source)
    with gpushape.ShapeIndex(None, setup.device) as index:
        index.add(batch)
        images = [index.metadata(copy[:2]) for copy in index.duplicates()]
    spanning = sum(a["image_id"] != b["image_id"] for a, b in images)
    yield Row(f"Duplicates among {len(batch)} LVIS objects that span two photos", str(spanning))

    points = batch.contours.points - batch.contours.points.mean(1, keepdim=True)
    extent = (points.amax(1) - points.amin(1)).amax(1)
    rows = ((extent < 32) & (batch.contours.others.counts == 0)).nonzero()[:, 0].tolist()
    z, luck = torch.view_as_complex(points[rows]), torch.Generator().manual_seed(0)
    turn, shift = torch.rand(2, len(rows), 1, generator=luck).double()
    for name, copies in {"flipped": -z.conj(), "turned": z * (2j * torch.pi * turn).exp()}.items():
        index = gpushape.ShapeIndex(None, setup.device)
        index.add(batch.contours)
        drawn = gpushape.rasterize(torch.view_as_real(copies + (32 + shift) * (1 + 1j)), (64, 64))
        sources = dict(zip(index.add(drawn).ids, rows, strict=True))
        yield found_again(index, sources, f"{len(rows)} {name} LVIS objects under 32×32")[0]


def found_again(
    index: gpushape.ShapeIndex, sources: dict[Any, int], name: str
) -> tuple[Row, dict[Any, Any]]:
    """Scores the copies that were planted, and also returns the duplicates among the rest."""
    found = {copy.id: copy.original for copy in index.duplicates()}
    reported = found.keys() & sources
    right = sum(found[copy] == found.get(sources[copy], sources[copy]) for copy in reported)
    figure = f"precision {right / max(len(reported), 1):.3f}, recall {right / len(sources):.3f}"
    return Row(f"Duplicates: {name}", figure), {c: o for c, o in found.items() if c not in sources}


def planted(setup: Setup, source: Path) -> Iterator[Row]:
    """Adds a copy of every fourth picture: turned, mirrored half the time, and scaled by ½ to 2.

    MPEG-7 holds many turned copies of its own. They have no labels, so they are counted apart.
    """
    entries = [entry for entry in io.discover(source) if isinstance(entry, io.Entry)]
    entries = entries[: 120 if setup.quick else None]
    index = gpushape.ShapeIndex(None, setup.device)
    batch = io.load([entry.path for entry in entries])
    index.add(batch.contours)
    random = np.random.default_rng(0)
    sources = {}
    for row in range(0, len(entries), 4):
        [item] = io.read(entries[row], io.ReadOptions())
        [copy] = index.add([disguise(item.shape, random)]).ids
        sources[copy] = row

    row, own = found_again(index, sources, f"{len(sources)} copies planted in {source.name}")
    yield row
    labels = find_labels([entry.name for entry in entries])
    strays = sum(labels[copy] != labels[original] for copy, original in own.items())
    yield Row(
        f"Duplicates among the {len(entries):,} pictures of {source.name}",
        f"{len(own)}, of which {strays} cross classes",
    )


def disguise(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    side = mask[::-1] if random.random() < 0.5 else mask
    image = Image.fromarray(np.pad(side, 3)).convert("L")
    image = image.rotate(random.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
    scale = 2 ** random.uniform(-1, 1)
    size = round(image.width * scale), round(image.height * scale)
    return np.asarray(image.resize(size, Image.Resampling.BILINEAR)) > 127


def commands(setup: Setup, folder: Path) -> Iterator[Row]:
    count = 20 if setup.quick else 100
    first, second, *_ = draw(folder / "pictures", count)
    baseline = cold(folder, "-c", "import torch")
    device = f"--device={setup.device}"
    for line in (
        ["--help"],
        ["index", "pictures", "--out=index", device],
        ["search", "index", first, "--method=fast", device],
        ["search", "index", first, "--method=accurate", device],
        ["search", "index", first, "--partial", device],
        ["classify", "index", first, device],
        *([name, "index", device] for name in ("audit", "cluster", "measure")),
        ["distances", "pictures", "--out=distances.npz", device],
        ["evaluate", "pictures", device],
        ["fit", "pictures", "--out=model", device],
        ["compare", first, second, device],
        ["inspect", first],
        ["export", "index", "--out=export.npz", device],
        *([name, "index", device] for name in ("info", "duplicates", "outliers", "verify")),
        ["remove", "index", first.name, device],
        ["compact", "index", device],
        ["demo", device],
    ):
        method = "".join(
            f" {word}" for word in line if str(word).startswith(("--method", "--partial"))
        )
        inputs = (
            "" if line[0] in ("--help", "demo", "compare", "inspect") else f", {count} pictures"
        )
        seconds = cold(folder, "-m", "gpushape", *line)
        peer = f"`import torch`: {duration(baseline)}"
        yield Row(f"`gpushape {line[0]}{method}`, cold{inputs}", duration(seconds), peer)


def draw(folder: Path, count: int) -> list[Path]:
    """Pictures whose names sort them into classes of ten."""
    folder.mkdir()
    paths = [folder / f"kind{number // 10}-{number % 10}.png" for number in range(count)]
    masks = gpushape.rasterize(gpushape.generate(count) * 120 + 128, (256, 256), strokes=True)
    for path, mask in zip(paths, masks.numpy(), strict=True):
        Image.fromarray(mask).save(path)
    return paths


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def cold(folder: Path, *arguments: object) -> float:
    begun = time.perf_counter()
    subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, check=True, capture_output=True
    )
    return time.perf_counter() - begun


def in_process(program: str, *arguments: object) -> Any:
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


PARTS = [with_folder(part) for part in (disk, scaling, duplicates, commands)]
