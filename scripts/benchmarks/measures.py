"""`measure` beside scikit-image and pyefd on one core, and the upkeep commands from cold."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyefd
import torch
from geometry import drawn
from harness import Row, Setup, duration, measure, race, warm, with_folder
from skimage.measure import regionprops

import gpushape

COLUMNS = {
    "area": "area",
    "major_axis": "axis_major_length",
    "minor_axis": "axis_minor_length",
    "eccentricity": "eccentricity",
    "solidity": "solidity",
}
PROPERTIES = (*COLUMNS.values(), "perimeter", "centroid", "bbox", "orientation")


def by_regionprops(images: np.ndarray) -> list[list]:
    """Reading the regions' attributes is quicker than `regionprops_table`."""
    regions = (region for image in images for region in regionprops(image))
    return [[getattr(region, name) for name in PROPERTIES] for region in regions]


def regions(setup: Setup) -> Iterator[Row]:
    threads, across = torch.get_num_threads(), 8 if setup.quick else 32
    torch.set_num_threads(1)
    for side in (32, 64, 256):
        masks = drawn(setup, across**2, side)
        numbers = torch.arange(1, len(masks) + 1, dtype=torch.int16, device=masks.device)
        tiles = (masks * numbers[:, None, None]).view(across, across, side, side)
        labels = tiles.transpose(1, 2).reshape(1, across * side, across * side)
        for kind, given in (("masks", masks), ("labels in one image", labels)):
            images = given.cpu().numpy() if given is labels else given.cpu().byte().numpy()
            ours = measure(lambda given=given: gpushape.measure(given), setup.device)
            theirs = measure(lambda images=images: by_regionprops(images), warm=False)
            found = torch.stack([ours.result[name] for name in COLUMNS], 1).cpu()
            agrees = np.allclose(found, [row[: len(COLUMNS)] for row in theirs.result], atol=1e-6)
            name = f"`measure` on one core: {len(found):,} {kind}, each {side}×{side}"
            yield race(name, len(found), ours, "`regionprops`", theirs, agrees)
    torch.set_num_threads(threads)


def fourier(setup: Setup) -> Iterator[Row]:
    threads, outlines = torch.get_num_threads(), gpushape.generate(setup.size(4096, 4096)).double()
    torch.set_num_threads(1)
    closed, given = torch.cat([outlines, outlines[:, :1]], 1).numpy(), outlines.to(setup.device)
    ours = measure(lambda: gpushape.measure(given, 10, normalize=False), setup.device)
    theirs = measure(lambda: list(map(pyefd.elliptic_fourier_descriptors, closed)), warm=False)
    agrees = np.allclose(ours.result.fourier.cpu(), theirs.result)
    name = "`measure` on one core, with 10 harmonics: outlines of 200 points"
    yield race(name, len(outlines), ours, "pyefd, the harmonics alone", theirs, agrees)
    torch.set_num_threads(threads)


def upkeep(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(cpu=100_000, cuda=100_000)
    with gpushape.ShapeIndex(folder / "built", setup.device) as index:
        index.add(gpushape.generate(count, device=setup.device))
    seconds: dict[str, list[float]] = {"info": [], "remove": [], "verify": [], "compact": []}
    for run in range(3):
        copy = shutil.copytree(folder / "built", folder / str(run))
        for command, times in seconds.items():
            line = [sys.executable, "-m", "gpushape", command, copy, *["7"] * (command == "remove")]
            timing = measure(
                lambda line=line: subprocess.run(line, check=True, capture_output=True),
                runs=1,
                warm=False,
            )
            times.append(timing.seconds)
    name = "; ".join(f"`{command}`" for command in seconds) + f": {count:,} shapes, from cold"
    yield Row(name, "; ".join(duration(float(np.median(times))) for times in seconds.values()))


PARTS = [warm(regions), warm(fourier), with_folder(upkeep)]
