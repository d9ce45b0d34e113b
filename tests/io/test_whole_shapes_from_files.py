"""One shape of two parts, a hole, a speck and a pinhole, in every format that can hold it."""

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from samples import grey, paint, save, write

from gpushape import io, pairwise

BODY, HOLE, DOT = (20, 20, 120, 100), (40, 40, 70, 60), (140, 30, 170, 70)
SPECK, PINHOLE = (5, 110, 8, 113), (100, 80, 103, 83)
MASK = np.zeros((120, 180), bool)
for left, top, right, bottom in (BODY, HOLE, DOT, SPECK, PINHOLE):
    MASK[top:bottom, left:right] ^= True


def ring(box):
    left, top, right, bottom = box
    return [[x + 1e6, -y] for x, y in ((left, top), (right, top), (right, bottom), (left, bottom))]


def as_geojson(path):
    polygons = [[ring(DOT)], [ring(BODY), ring(HOLE), ring(PINHOLE)], [ring(SPECK)]]
    return write(path / "a.geojson", {"type": "MultiPolygon", "coordinates": polygons})


def as_tps(path):
    boxes = HOLE, BODY, DOT, SPECK, PINHOLE
    points = ("POINTS=4\n" + "".join(f"{x} {y}\n" for x, y in ring(box)) for box in boxes)
    return write(path / "a.tps", "LM=0\nOUTLINES=5\n" + "".join(points))


def as_coco(path):
    counts = coco.encode(np.asfortranarray(MASK, np.uint8))["counts"].decode()
    return write(path / "a.json", [{"segmentation": {"size": MASK.shape, "counts": counts}}])


def as_array(path):
    np.save(path / "a.npy", MASK.astype(np.uint8) * 255)
    return path / "a.npy"


def smoothed(image):
    return image.resize((720, 480), Image.NEAREST).resize(image.size, Image.LANCZOS)


WRITERS = {
    "two tones": lambda path: save(grey(MASK, 0, 255), path / "a.png"),
    "smooth": lambda path: save(smoothed(grey(MASK, 200)), path / "a.png"),
    "colour": lambda path: save(smoothed(paint(MASK, (30, 90, 200), (255,) * 3)), path / "a.png"),
    "transparent": lambda path: save(paint(MASK, (9, 9, 9, 255), (0,) * 4), path / "a.png"),
    "jpeg": lambda path: save(grey(MASK), path / "a.jpg"),
    "geojson": as_geojson,
    "tps": as_tps,
    "coco": as_coco,
    "npy": as_array,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_format_gives_the_whole_shape_or_its_parts(tmp_path, form):
    path = WRITERS[form](tmp_path)
    whole, largest, each = (
        io.load(path, io.ReadOptions(objects=o)) for o in ("auto", "largest", "each")
    )
    assert (whole.contours.parts, whole.contours.holes, whole.several_objects) == (2, 1, 0)
    assert len(whole.contours.rings()[0]) == 3
    assert whole.contours.area.tolist() == pytest.approx([8591], rel=0.04)
    assert pairwise(whole.contours, MASK, upright=True, same_size=True) < 0.06
    assert (largest.contours.parts, largest.contours.holes, largest.several_objects) == (1, 1, 1)
    assert len(largest.contours.rings()[0]) == 2
    assert sorted(each.contours.area.tolist())[-2:] == pytest.approx([1200, 7391], rel=0.08)


def test_rings_of_a_cropped_mask_lie_where_they_do_in_the_picture(tmp_path):
    _, *others = io.load(as_coco(tmp_path)).contours.rings()[0]
    assert [ring.amin(0).tolist() for ring in others] == [[139.5, 29.5], [39.5, 39.5]]


def test_a_scan_gives_its_largest_object_or_each_without_its_marks(tmp_path):
    marked = MASK.copy()
    marked[45:55, 50:60] = True
    tones = np.where(marked[..., None], (60, 110, 40), (240, 238, 230))
    noise = np.random.default_rng(0).normal(0, 5, tones.shape)
    path = save(Image.fromarray((tones + noise).clip(0, 255).astype(np.uint8)), tmp_path / "a.png")
    scan = io.load(path)
    assert (scan.several_objects, scan.contours.area.tolist()) == (1, [7391])
    assert io.load(path, io.ReadOptions(objects="each")).contours.area.tolist() == [7391, 1200]
    assert io.load(path, io.ReadOptions(objects="whole")).contours.parts == 3


@pytest.mark.parametrize("form", ["grey", "deep", "palette", "npy"])
def test_a_label_image_gives_a_shape_a_label(tmp_path, form):
    labels = (MASK * np.where(np.arange(180) < 130, 1, 2)).astype(np.uint8)
    values = np.where(labels, labels + np.uint16(255), 0) if form == "deep" else labels
    image = Image.fromarray(values)
    if form == "palette":
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    np.save(tmp_path / "a.npy", labels) if form == "npy" else save(image, tmp_path / "a.png")
    batch = io.load(tmp_path)
    assert [fields["label"] for fields in batch.metadata] == np.unique(values)[1:].tolist()
    assert batch.contours.holes.tolist() == [1, 0]


def test_two_whites_are_one_object(tmp_path):
    tones = MASK * np.where(np.arange(180) % 40 < 20, 248, 250)
    assert io.load(save(Image.fromarray(tones.astype(np.uint8)), tmp_path / "a.png")).ids == [
        "a.png"
    ]
