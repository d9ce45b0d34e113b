"""Each reader, from a file to 200-point outlines, beside the usual way to get the same.

Both sides use one process, except in the rows that name a number of cores. Peers that find a
polygon resample it with NumPy. The two agree if every outline has the same bounding box.
"""

import gc
import json
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyarrow
import pyogrio
import shapely
import torch
from harness import Row, Setup, measure, rate
from PIL import Image
from pyarrow import parquet
from pycocotools import mask as coco
from skimage.measure import find_contours, regionprops

import gpushape
from gpushape import io
from gpushape.geometry import generate, rasterize

Outlines = Callable[[], Iterable[np.ndarray]]
Case = tuple[str, Path, str, Outlines]  # what is read, from where, and the peer's name and work

SIDE = 256


def rows(setup: Setup) -> Iterator[Row]:
    polygons = (generate(setup.size(2000, 2000)).double() + 1.1) * (SIDE / 2.2)
    masks = rasterize(polygons, (SIDE, SIDE)).numpy()
    with tempfile.TemporaryDirectory() as name, gpushape.kernels("always"):
        folder = Path(name)
        vertices = polygons.numpy().round(2)
        vertices = vertices[shapely.is_valid(shapely.polygons(vertices))]  # no peer mends others
        cases = [*mask_cases(folder, masks), *outline_cases(folder, vertices)]
        cases += [*shard_cases(folder), *map_cases(folder, vertices)]
        for title, source, peer, outlines in cases:
            yield compare(title, source, peer, lambda work=outlines: list(map(resample, work())))
        yield label_image(folder, setup.size(10_000, 10_000))
        yield all_cores("PNG files", folder / "pictures", setup.cores)
        if setup.data:
            yield all_cores("MPEG-7 GIFs", setup.data / "mpeg7", setup.cores)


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
    count = len(ours.result)
    a, b = boxes(ours.result.contours.points.numpy()), boxes(theirs.result)
    # Samples miss the very tip of a spike, and OpenCV walks through pixels, not around them.
    agrees = a.shape == b.shape and bool(abs(a - b).mean() < 1 and abs(a - b).max() < SIDE / 16)
    return Row(
        f"Read {title}",
        rate(count, ours.seconds),
        f"{peer}: {rate(count, theirs.seconds)}",
        theirs.seconds / ours.seconds,
        agrees,
        ours.peak_bytes,
    )


def all_cores(title: str, folder: Path, cores: int) -> Row:
    """What reading and tracing add to decoding, which no reader of these files can avoid."""
    paths = [entry.path for entry in io.discover(folder)]
    ours = measure(lambda: io.load(folder, workers=cores))
    theirs = measure(lambda: decode_all(paths, cores))
    return Row(
        f"Read {len(paths):,} {title}, {cores} cores",
        rate(len(paths), ours.seconds),
        f"only decoding them with Pillow: {rate(len(paths), theirs.seconds)}",
        theirs.seconds / ours.seconds,
        len(ours.result) == theirs.result,
    )


def decode_all(paths: list[str], cores: int) -> int:
    with get_context("fork").Pool(cores) as pool:
        return sum(pool.map(decode, paths, 64))


def decode(path: str) -> bool:
    with Image.open(path) as image:
        return np.asarray(image).size > 0


def label_image(folder: Path, count: int) -> Row:
    side, cell = round(count**0.5), 32
    cells = rasterize((generate(side**2) + 1.1) * (cell / 2.2), (cell, cell), strokes=True).numpy()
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


def mask_cases(folder: Path, masks: np.ndarray) -> Iterator[Case]:
    (pictures := folder / "pictures").mkdir()
    paths = [pictures / f"{number:06}.png" for number in range(len(masks))]
    with zipfile.ZipFile(packed := folder / "pictures.zip", "w") as archive:
        for path, mask in zip(paths, masks, strict=True):
            Image.fromarray(mask * np.uint8(255)).save(path)
            archive.write(path, path.name)

    def from_folder() -> Iterator[np.ndarray]:
        return (opencv_outline(cv2.imread(path, cv2.IMREAD_GRAYSCALE)) for path in paths)

    def from_archive() -> Iterator[np.ndarray]:
        with zipfile.ZipFile(packed) as archive:
            for name in archive.namelist():
                yield opencv_outline(np.asarray(Image.open(BytesIO(archive.read(name)))))

    yield "PNG files", pictures, "OpenCV", from_folder
    yield "a zip of PNG files", packed, "Pillow + OpenCV", from_archive

    np.save(stack := folder / "masks.npy", masks.view(np.uint8))
    yield "a .npy stack", stack, "NumPy + OpenCV", lambda: map(opencv_outline, np.load(stack))
    np.savez_compressed(npz := folder / "masks.npz", masks=masks.view(np.uint8))
    yield "a .npz stack", npz, "NumPy + OpenCV", lambda: map(opencv_outline, np.load(npz)["masks"])

    runs = coco.encode(np.asfortranarray(masks.view(np.uint8).transpose(1, 2, 0)))
    results = [{"segmentation": {**run, "counts": run["counts"].decode()}} for run in runs]
    (encoded := folder / "runs.json").write_text(json.dumps(results))

    def from_runs() -> Iterator[np.ndarray]:
        for record in json.loads(encoded.read_text()):
            yield opencv_outline(coco.decode(record["segmentation"]).T)[:, ::-1]

    yield "COCO run lengths", encoded, "pycocotools + OpenCV", from_runs


def outline_cases(folder: Path, polygons: np.ndarray) -> Iterator[Case]:
    def write(name: str, text: str) -> Path:
        (folder / name).write_text(text)
        return folder / name

    def listing(points: np.ndarray, pattern: str) -> str:
        return "".join(pattern.format(x, y) for x, y in points.tolist())

    records = [{"segmentation": [(points + 0.5).round(2).ravel().tolist()]} for points in polygons]
    annotations = write("polygons.json", json.dumps({"annotations": records}))

    def from_coco() -> Iterator[np.ndarray]:
        for record in json.loads(annotations.read_text())["annotations"]:
            yield np.reshape(record["segmentation"][0], (-1, 2))

    yield "COCO polygons", annotations, "json + NumPy", from_coco

    Image.new("L", (SIDE, SIDE)).save(folder / "yolo.png")
    shares = "".join(f"0{listing(points / SIDE, ' {:.6f} {:.6f}')}\n" for points in polygons)
    yolo = write("yolo.txt", shares)

    def from_yolo() -> Iterator[np.ndarray]:
        for line in yolo.read_text().splitlines():
            yield np.array(line.split()[1:], float).reshape(-1, 2) * SIDE

    yield "YOLO labels", yolo, "NumPy", from_yolo

    rings = np.concatenate([polygons, polygons[:, :1]], 1) * (1, -1)
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
        for ring in rings.tolist()
    ]
    crs = {"type": "name", "properties": {"name": "EPSG:32616"}}
    document = {"type": "FeatureCollection", "crs": crs, "features": features}
    geojson = write("a.geojson", json.dumps(document))

    def from_geojson() -> Iterator[np.ndarray]:
        for feature in json.loads(geojson.read_text())["features"]:
            polygon = shapely.geometry.shape(feature["geometry"])
            yield shapely.get_coordinates(polygon.exterior) * (1, -1)

    yield "GeoJSON", geojson, "json + Shapely", from_geojson

    head = f"LM=0\nCURVES=1\nPOINTS={rings.shape[1]}\n"
    tps = write("a.tps", "".join(head + listing(ring, "{} {}\n") for ring in rings))

    def from_tps() -> Iterator[np.ndarray]:
        for record in tps.read_text().split(head)[1:]:
            yield np.array(record.split(), float).reshape(-1, 2) * (1, -1)

    yield "TPS", tps, "str.split + NumPy, unchecked", from_tps

    body = "".join(listing(points, f"{id},{{}},{{}}\n") for id, points in enumerate(polygons))
    table = write("a.csv", "id,x,y\n" + body)

    def from_csv() -> list[np.ndarray]:
        values = np.loadtxt(table, delimiter=",", skiprows=1)
        return np.split(values[:, 1:], np.flatnonzero(np.diff(values[:, 0])) + 1)

    yield "x-y CSV", table, "np.loadtxt", from_csv


def shard_cases(folder: Path) -> Iterator[Case]:
    """The PNG files of `mask_cases`, packed as large data sets are."""
    pictures = {path.stem: path.read_bytes() for path in sorted((folder / "pictures").iterdir())}

    def outline_in(png: bytes) -> np.ndarray:
        return opencv_outline(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE))

    def from_shard(path: Path) -> Iterator[np.ndarray]:
        with tarfile.open(path, "r|*") as archive:
            for member in archive:
                content = archive.extractfile(member).read()
                yield from [outline_in(content)] if member.name.endswith(".png") else []

    for name, mode in (("a.tar", "w"), ("a.tar.gz", "w:gz")):
        with tarfile.open(shard := folder / name, mode) as archive:
            for key, png in pictures.items():
                for suffix, content in (("cls", b"1"), ("png", png)):
                    (member := tarfile.TarInfo(f"{key}.{suffix}")).size = len(content)
                    archive.addfile(member, BytesIO(content))
        yield f"a WebDataset {name[1:]}", shard, "tarfile + OpenCV", partial(from_shard, shard)

    cells = [{"bytes": png, "path": f"{key}.png"} for key, png in pictures.items()]
    parquet.write_table(pyarrow.table({"mask": cells}), table := folder / "pictures.parquet")

    def from_table() -> Iterator[np.ndarray]:
        return (outline_in(cell["bytes"]) for cell in parquet.read_table(table)[0].to_pylist())

    yield "Parquet with PNG files", table, "pyarrow + OpenCV", from_table


def map_cases(folder: Path, polygons: np.ndarray) -> Iterator[Case]:
    cells = shapely.to_wkb(shapely.polygons(polygons * (1, -1)))

    def outlines(geometries: Iterable[bytes]) -> Iterator[np.ndarray]:
        for polygon in shapely.from_wkb(geometries):
            yield shapely.get_coordinates(polygon.exterior) * (1, -1)

    parquet.write_table(pyarrow.table({"geometry": cells}), table := folder / "map.parquet")
    yield (
        "Parquet with WKB",
        table,
        "pyarrow + Shapely",
        lambda: outlines(parquet.read_table(table)[0].to_pylist()),
    )
    for title, name in (("a Shapefile", "a.shp"), ("a GeoPackage", "a.gpkg")):
        pyogrio.raw.write(
            str(path := folder / name), cells, [], [], geometry_type="Polygon", crs="EPSG:32616"
        )
        yield (
            title,
            path,
            "pyogrio + Shapely",
            lambda path=path: outlines(pyogrio.raw.read(path)[2]),
        )


def opencv_outline(mask: np.ndarray) -> np.ndarray:
    found, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return max(found, key=cv2.contourArea)[:, 0]


def resample(polygon: np.ndarray) -> np.ndarray:
    ring = np.concatenate([polygon, polygon[:1]])
    along = np.concatenate([[0], np.hypot(*np.diff(ring, axis=0).T).cumsum()])
    stops = np.linspace(0, along[-1], 200, endpoint=False)
    return np.stack([np.interp(stops, along, axis) for axis in ring.T], 1)


def boxes(outlines: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([[points.min(0), points.max(0)] for points in outlines])


PARTS = [rows]
