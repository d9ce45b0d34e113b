"""Damaged files give shapes or reasons: never a traceback, a warning or a hang."""

import base64
import gzip
import json
import os
import random
import tarfile
import zipfile
from io import BytesIO

import geopandas
import numpy as np
import pyarrow
import pytest
import roifile
import shapely
from pyarrow import parquet
from samples import F, blob, grey, letter, rows, save

from gpushape import io

pytestmark = pytest.mark.filterwarnings("error")

ROUNDS = int(os.environ.get("GPUSHAPE_FUZZ_ROUNDS", 120))
RING = [[0, 0], [9, 0], [9, 7], [0, 0]]
COCO = {
    "images": [{"id": 1, "width": 50, "height": 40}],
    "categories": [{"id": 1, "name": "a"}],
    "annotations": [
        {"id": 1, "image_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9], [5, 5, 20, 5, 20, 20]]},
        {"id": 2, "category_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]},
        {"id": 3, "segmentation": {"size": [4, 5], "counts": [5, 2, 2, 2, 9]}},
        {"id": 4, "segmentation": {"size": [4, 5], "counts": "52207"}},
    ],
}
GEOJSON = {
    "type": "FeatureCollection",
    "features": [
        {"id": 1, "properties": {}, "geometry": {"type": "Polygon", "coordinates": [RING, RING]}},
        {"geometry": {"type": "MultiPolygon", "coordinates": [[RING], [F.tolist()]]}},
    ],
}


def written(write):
    buffer = BytesIO()
    write(buffer)
    return buffer.getvalue()


def archive(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("é.csv", rows(F))
        file.writestr("b.npy", written(lambda inner: np.save(inner, F)))


PNG = written(lambda buffer: grey(letter()).save(buffer, "PNG"))
LABELME = {
    "shapes": [
        {"label": "a", "group_id": 1, "points": RING, "flags": {}},
        {
            "label": "a",
            "group_id": 1,
            "shape_type": "mask",
            "points": RING[:2],
            "mask": base64.b64encode(PNG).decode(),
        },
        {"label": "b", "shape_type": "circle", "points": [[20, 20], [25, 20]]},
        {"label": "c", "shape_type": "rectangle", "points": [[2, 2], [25, 20]]},
    ],
    "imageWidth": 90,
    "imageHeight": 90,
}
PANOPTIC = {
    "images": COCO["images"],
    "annotations": [
        {
            "image_id": 1,
            "file_name": "1.png",
            "segments_info": [{"id": 2**24 - 1, "category_id": 1}],
        }
    ],
    "categories": COCO["categories"],
}
SVG = b"""<svg viewBox="0 0 24 24" width="9mm"><g transform="rotate(9)" id="a">
<path d="M2 2h9v9z" stroke="red" stroke-width="2"/></g><use href="#a" x="9"/></svg>"""


def shard(buffer):
    with tarfile.open(fileobj=buffer, mode="w") as file:
        for name, content in (("a.png", PNG), ("a.cls", b"1"), ("a.json", b'{"a": 1}')):
            (info := tarfile.TarInfo(name)).size = len(content)
            file.addfile(info, BytesIO(content))


def table(buffer):
    columns = {"geometry": [shapely.Polygon(F).wkb] * 2, "id": [4, 5], "name": ["a", None]}
    parquet.write_table(pyarrow.table(columns), buffer, compression="none")


def map_file(buffer):
    frame = geopandas.GeoDataFrame({"a": ["b"]}, geometry=[shapely.Polygon(F)], crs=4326)
    frame.to_file(buffer, driver="FlatGeobuf")


FILES = {
    "a.tar": written(shard)[:4096],
    "a.csv.gz": gzip.compress(rows(F).encode()),
    "a.parquet": written(table),
    "a.fgb": written(map_file),
    "a.roi": roifile.ImagejRoi.frompoints(F, name="a").tobytes(),
    "a.svg": SVG,
    "labelme.json": json.dumps(LABELME).encode(),
    "a.csv": ("id,x,y\n" + rows(F, "a,{},{}\n") + rows(F, "b,{},{}\n")).encode(),
    "a.xy": (rows(blob(8), "{} {}\n") + "\n" + rows(F, "{} {}\n")).encode(),
    "a.tsv": ("lon;lat\n" + rows(F, "{};{}\n").replace(".", ",")).encode(),
    "a.tps": b"LM=1\n1 2\nCURVES=2\nPOINTS=2\n0 0\n9 0\nPOINTS=2\n9 9\n0 9\nID=a\nSCALE=2\n" * 2,
    "yolo.txt": b"0 0.1 0.1 0.9 0.1 0.5 0.8\n1 0.2 0.2 0.4 0.2 0.4 0.4 0.2 0.4\n",
    "a.json": json.dumps(COCO).encode(),
    "a.geojson": json.dumps(GEOJSON).encode(),
    "a.npy": written(lambda buffer: np.save(buffer, F)),
    "a.npz": written(lambda buffer: np.savez_compressed(buffer, a=letter()[None], b=[1])),
    "a.zip": written(archive),
    "a.gif": written(lambda buffer: grey(letter()).save(buffer, "GIF")),
    "a.png": PNG,
}
TOKENS = [*b'\n , ; " - e999 nan inf 1e308 = # \0 \xff 99999999999999999999'.split(b" "), b" "]
VALUES = [None, True, -1, 0, 1e308, 10**400, 2.5, "", "x", "\ud800", [], [[]], {}, [None], RING]


def damage_bytes(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 1, 1, 1, 5, 30, 10**6])
        patch = rng.choice([b"", rng.choice(TOKENS), rng.randbytes(1), content[start:end] * 2])
        content = content[:start] + patch + content[end:]
    return content


def damage_values(value, rng):
    if rng.random() < 0.03:
        return rng.choice(VALUES)
    if isinstance(value, dict):
        return {k: damage_values(v, rng) for k, v in value.items() if rng.random() > 0.02}
    if isinstance(value, list):
        return [damage_values(v, rng) for v in value if rng.random() > 0.02]
    return value


def check(path):
    batch = io.load(path)
    assert batch.ids or batch.skipped or path.suffix in (".zip", ".tar")
    assert len(set(batch.ids)) == len(batch.ids) == len(batch.contours)
    assert batch.contours.points.isfinite().all() and batch.contours.area.isfinite().all()
    assert all(skip.reason for skip in batch.skipped)
    "".join(batch.ids).encode()
    json.dumps(batch.metadata, allow_nan=False)


@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes(tmp_path, name):
    save(grey(letter()), tmp_path / "yolo.png")
    path = tmp_path / name
    path.write_bytes(FILES[name])
    assert not io.load(path).skipped
    for seed in range(ROUNDS):
        path.write_bytes(damage_bytes(FILES[name], random.Random(seed)))
        check(path)


@pytest.mark.parametrize("document", [COCO, GEOJSON, LABELME, PANOPTIC])
def test_damaged_json_values(tmp_path, document):
    save(grey(letter()), tmp_path / "a/1.png")
    path = tmp_path / "a.json"
    for seed in range(2 * ROUNDS):
        path.write_text(json.dumps(damage_values(document, random.Random(seed))))
        check(path)


def test_json_nested_past_any_stack(tmp_path):
    (tmp_path / "a.json").write_text("[" * 100_000)
    assert "not valid JSON" in io.load(tmp_path).skipped[0].reason
