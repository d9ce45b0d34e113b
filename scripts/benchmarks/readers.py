"""Each reader, from a file to 200-point outlines, beside the usual way to get the same.

Both sides use one core; `jobs` times them all. Peers that find a polygon resample it with NumPy.
The two agree if every outline has the same bounding box.
"""

import gc
import json
import tarfile
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow
import pyogrio
import scenes
import shapely
import torch
from harness import Row, Setup, measure, race, warm, with_folder
from PIL import Image
from pyarrow import parquet
from pycocotools import mask as coco
from skimage.measure import find_contours, regionprops

from gpushape import io

Outlines = Callable[[], Iterable[np.ndarray]]
Case = tuple[str, Path, str, Outlines]  # what is read, from where, and the peer's name and work

HEIGHT, WIDTH = 480, 640


@with_folder
def rows(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(2000, 2000)
    objects = scenes.polygons(setup, count, HEIGHT, WIDTH)
    rings = [max(parts, key=len).round(2) for parts in objects]
    rings = [ring for ring in rings if shapely.Polygon(ring).is_valid]  # no peer mends others
    for title, source, peer, outlines in (
        *mask_cases(folder, scenes.masks(setup, count, HEIGHT, WIDTH)),
        *outline_cases(folder, rings),
        *map_cases(folder, rings),
    ):
        yield compare(title, source, peer, lambda work=outlines: list(map(resample, work())))
    yield label_image(setup, folder)


def compare(title: str, source: Path, peer: str, work: Outlines, **options: Any) -> Row:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        ours = measure(lambda: io.load(source, io.ReadOptions(**options), workers=0))
    finally:
        torch.set_num_threads(threads)
    gc.freeze()  # or the peer would pay for collecting torch's objects
    theirs = measure(work)
    gc.unfreeze()
    a, b = boxes(ours.result.contours.points.numpy()), boxes(theirs.result)
    # Samples miss the very tip of a spike, OpenCV walks through pixels and not around them, and of
    # two parts that are all but equal, either may be taken.
    agrees = a.shape == b.shape and np.quantile(abs(a - b).max((1, 2)), 0.98) < WIDTH / 80
    return race(f"Read {title}", len(ours.result), ours, peer, theirs, agrees)


def label_image(setup: Setup, folder: Path) -> Row:
    side, cell = round(setup.size(10_000, 10_000) ** 0.5), 48
    cells = np.stack([*scenes.masks(setup, side**2, cell, cell)]) > 0
    labels = cells * np.arange(1, side**2 + 1, dtype=np.uint16)[:, None, None]
    labels = labels.reshape(side, side, cell, cell).swapaxes(1, 2).reshape(side * cell, -1)
    Image.fromarray(labels).save(path := folder / "labels.tif")

    def with_skimage() -> list[np.ndarray]:
        outlines = []
        for region in regionprops(np.asarray(Image.open(path))):
            found = find_contours(np.pad(region.image, 1), 0.5, fully_connected="high")
            outlines.append((max(found, key=len) + region.bbox[:2] - 1)[:, ::-1])
        return outlines

    title = f"a label image of {side**2:,} objects"
    return compare(title, path, "regionprops + find_contours", with_skimage, objects="labels")


def mask_cases(folder: Path, masks: Iterable[np.ndarray]) -> Iterator[Case]:
    (pictures := folder / "pictures").mkdir()
    paths, results = [], []
    for number, mask in enumerate(masks):
        paths.append(pictures / f"{number:06}.png")
        Image.fromarray(mask).save(paths[-1])
        runs = coco.encode(np.asfortranarray(mask))
        results.append({"segmentation": {**runs, "counts": runs["counts"].decode()}})

    def outline_in(png: bytes) -> np.ndarray:
        return opencv_outline(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE))

    yield "PNG files", pictures, "OpenCV", lambda: (outline_in(p.read_bytes()) for p in paths)

    with tarfile.open(shard := folder / "a.tar", "w") as archive:
        for path in paths:
            for suffix, content in (("cls", b"1"), ("png", path.read_bytes())):
                (member := tarfile.TarInfo(f"{path.stem}.{suffix}")).size = len(content)
                archive.addfile(member, BytesIO(content))

    def from_shard() -> Iterator[np.ndarray]:
        with tarfile.open(shard, "r|") as archive:
            for member in archive:
                content = archive.extractfile(member).read()
                yield from [outline_in(content)] if member.name.endswith(".png") else []

    yield "a WebDataset tar of them", shard, "tarfile + OpenCV", from_shard

    (encoded := folder / "runs.json").write_text(json.dumps(results))

    def from_runs() -> Iterator[np.ndarray]:
        for record in json.loads(encoded.read_text()):
            yield opencv_outline(coco.decode(record["segmentation"]).T)[:, ::-1]

    yield "COCO run lengths", encoded, "pycocotools + OpenCV", from_runs


def outline_cases(folder: Path, rings: list[np.ndarray]) -> Iterator[Case]:
    def write(name: str, text: str) -> Path:
        (folder / name).write_text(text)
        return folder / name

    def listing(points: np.ndarray, pattern: str) -> str:
        return "".join(pattern.format(x, y) for x, y in points.tolist())

    records = [{"segmentation": [ring.ravel().tolist()]} for ring in rings]
    annotations = write("polygons.json", json.dumps({"annotations": records}))

    def from_coco() -> Iterator[np.ndarray]:
        for record in json.loads(annotations.read_text())["annotations"]:
            yield np.reshape(record["segmentation"][0], (-1, 2))

    yield "COCO polygons", annotations, "json + NumPy", from_coco

    Image.new("L", size := (WIDTH, HEIGHT)).save(folder / "yolo.png")
    yolo = write("yolo.txt", "".join(f"0{listing(r / size, ' {:.6f} {:.6f}')}\n" for r in rings))

    def from_yolo() -> Iterator[np.ndarray]:
        for line in yolo.read_text().splitlines():
            yield np.array(line.split()[1:], float).reshape(-1, 2) * size

    yield "YOLO labels", yolo, "NumPy", from_yolo

    body = "".join(listing(ring, f"{id},{{}},{{}}\n") for id, ring in enumerate(rings))
    table = write("a.csv", "id,x,y\n" + body)

    def from_csv() -> list[np.ndarray]:
        values = np.loadtxt(table, delimiter=",", skiprows=1)
        return np.split(values[:, 1:], np.flatnonzero(np.diff(values[:, 0])) + 1)

    yield "x-y CSV", table, "np.loadtxt", from_csv


def map_cases(folder: Path, rings: list[np.ndarray]) -> Iterator[Case]:
    polygons = [shapely.Polygon(ring * (1, -1)) for ring in rings]
    cells = shapely.to_wkb(polygons)

    def outlines(geometries: Iterable[shapely.Polygon]) -> Iterator[np.ndarray]:
        return (shapely.get_coordinates(polygon) * (1, -1) for polygon in geometries)

    parquet.write_table(pyarrow.table({"geometry": cells}), table := folder / "map.parquet")

    def from_table() -> Iterator[np.ndarray]:
        return outlines(shapely.from_wkb(parquet.read_table(table)[0].to_pylist()))

    yield "Parquet with WKB", table, "pyarrow + Shapely", from_table

    geojson, package = folder / "a.geojson", folder / "a.gpkg"
    for path in geojson, package:
        pyogrio.raw.write(str(path), cells, [], [], geometry_type="Polygon", crs="EPSG:32616")

    def from_geojson() -> Iterator[np.ndarray]:
        for feature in json.loads(geojson.read_text())["features"]:
            yield np.array(feature["geometry"]["coordinates"][0]) * (1, -1)

    def from_package() -> Iterator[np.ndarray]:
        return outlines(shapely.from_wkb(pyogrio.raw.read(package)[2]))

    yield "GeoJSON", geojson, "json + NumPy", from_geojson
    yield "a GeoPackage", package, "pyogrio + Shapely", from_package


def opencv_outline(mask: np.ndarray) -> np.ndarray:
    return max(scenes.outer_contours(mask), key=cv2.contourArea)[:, 0]


def resample(polygon: np.ndarray) -> np.ndarray:
    ring = np.concatenate([polygon, polygon[:1]])
    along = np.concatenate([[0], np.hypot(*np.diff(ring, axis=0).T).cumsum()])
    stops = np.linspace(0, along[-1], 200, endpoint=False)
    return np.stack([np.interp(stops, along, axis) for axis in ring.T], 1)


def boxes(outlines: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([[points.min(0), points.max(0)] for points in outlines])


PARTS = [warm(rows)]
