"""COCO, YOLO, GeoJSON and TPS."""

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools import mask as coco
from samples import (
    F,
    blob,
    bounds,
    draw,
    findings,
    grey,
    in_place,
    letter,
    only_shape,
    reasons,
    rows,
    save,
    write,
)

import gpushape
from gpushape import io


def compressed(mask):
    runs = coco.encode(np.asfortranarray(mask, np.uint8))
    return {"size": list(mask.shape), "counts": runs["counts"].decode()}


def listed(mask):
    flat = np.concatenate([[False], mask.T.ravel()])
    changes = np.flatnonzero(np.diff(flat))
    return {"size": list(mask.shape), "counts": np.diff([0, *changes, mask.size]).tolist()}


def box(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


@pytest.mark.parametrize("encode", [compressed, listed])
def test_coco_run_lengths_decode_to_the_mask(tmp_path, encode):
    rng = np.random.default_rng(0)
    masks = [rng.random(rng.integers(3, 40, 2)) < share for share in rng.uniform(0.2, 1.1, 40)]
    masks += [letter(), np.pad(letter(), 300)]
    path = write(tmp_path / "a.json", [{"segmentation": encode(mask)} for mask in masks])
    for item, mask in zip(findings(path), masks, strict=True):
        assert (in_place(item, mask.shape) == mask).all()


def test_coco_annotations_keep_their_ids_fields_and_places(tmp_path):
    segmentations = {
        11: [box(10, 10, 30, 20)],
        12: [box(10, 10, 30, 20), box(25, 10, 60, 40)],
        13: [[5, 5, 9, 9], box(70, 30, 100, 50)],
        14: [[5, 5, 9, 9]],
        15: None,
        16: {"size": [50, 100], "counts": [10, 20]},
        17: {"size": [50, 100], "counts": "VQi31m>0O2No"},
        18: compressed(draw(F * 0.5 + 5, (100, 50))),
    }
    document = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
        "categories": [{"id": 3, "name": "cat"}],
        "annotations": [
            {"id": id, "image_id": 1, "category_id": 3, "segmentation": segmentation}
            for id, segmentation in segmentations.items()
        ],
    }
    batch = io.load(write(tmp_path / "a.json", document))
    assert batch.ids == ["a.json#11", "a.json#12", "a.json#13", "a.json#18"]
    assert batch.metadata[0] == {
        "image_id": 1,
        "category_id": 3,
        "image": "a.jpg",
        "category": "cat",
    }
    assert batch.contours.touches_border.tolist() == [False, False, True, False]
    assert batch.contours.area[:3].tolist() == pytest.approx([200, 1200, 600], rel=0.01)
    assert bounds(batch.contours, 1) == pytest.approx([9.5, 9.5, 59.5, 39.5], abs=0.51)
    causes = ["three points", "no segmentation", "do not add up", "damaged"]
    assert all(cause in skip.reason for cause, skip in zip(causes, batch.skipped, strict=True))


def test_coco_rings_are_filled_as_pycocotools_fills_them(tmp_path):
    rings = [blob(seed=seed, centre=(50 + 25 * seed, 60)).ravel().tolist() for seed in range(3)]
    expected = coco.merge(coco.frPyObjects(rings, 120, 150))
    (item,) = findings(write(tmp_path / "a.json", [{"segmentation": rings}]))
    assert coco.iou([compressed(in_place(item, (120, 150)))], [expected], [0]).item() > 0.999


def yolo_line(outline, size):
    return "2 " + " ".join(map(str, ((outline + 0.5) / size).ravel()))


@pytest.mark.parametrize(
    ("picture", "labels"), [("a.JPG", "a.txt"), ("images/val/a.png", "labels/val/a.txt")]
)
def test_yolo_polygons_take_their_proportions_from_the_picture(tmp_path, picture, labels):
    save(Image.new("RGB", (400, 100)), tmp_path / picture)
    lines = [yolo_line(F + 20, (400, 100)), "", yolo_line(F, (400, 100)) + " 0.9", "0 .5 .5 .1 .1"]
    write(tmp_path / labels, "\r\n".join(lines))
    found = {finding.id: finding for finding in findings(tmp_path)}
    assert found[f"{labels}#0"].shape == pytest.approx(F + 20)
    assert found[f"{labels}#1"].shape == pytest.approx(F)
    assert found[f"{labels}#0"].metadata == {"category": 2, "category_id": 2}
    assert "bounding box" in found[f"{labels}#2"].reason
    assert "YOLO labels" in found[picture].reason
    assert io.load(tmp_path).contours.touches_border.tolist() == [False, True]


def test_yolo_sizes_are_those_of_the_upright_picture(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(Image.new("RGB", (100, 400)), tmp_path / "a.jpg", exif=exif)
    assert only_shape(write(tmp_path / "a.txt", yolo_line(F, (400, 100)))) == pytest.approx(F)


def test_yolo_labels_without_their_picture_are_not_guessed_at(tmp_path):
    assert "need their picture" in reasons(write(tmp_path / "a.txt", yolo_line(F, 99)))["a.txt"]


def test_a_caption_does_not_hide_its_picture(tmp_path):
    save(grey(letter()), tmp_path / "a.png")
    write(tmp_path / "a.txt", "the letter F")
    assert io.load(tmp_path).ids == ["a.png"]


def ring(points):
    return [*np.asarray(points).tolist(), np.asarray(points).tolist()[0]]


def square(x, y, side):
    return ring(np.reshape(box(x, y, x + side, y + side), (4, 2)))


def feature(kind, coordinates, **members):
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, **members}


def test_geojson_gives_one_item_a_feature(tmp_path):
    x = 3.7e7
    features = [
        feature("Polygon", [square(x, x, 10), square(x + 2, x + 2, 3)], properties={"a": [1]}),
        feature("MultiPolygon", [[square(x, x, 2)], [square(x + 5, x, 4)]], properties=None),
        feature("MultiPolygon", [[square(x, x, 2)], [square(x + 2, x, 4)]]),
        feature("Polygon", [[[*point, 30] for point in square(x, x, 1)]]),
        {"type": "Feature", "geometry": None},
        feature("Point", [1, 2]),
    ]
    features = [{**f, "id": key} for key, f in zip("abcdef", features, strict=True)]
    path = write(tmp_path / "a.geojson", {"type": "FeatureCollection", "features": features})
    batch = io.load(path)
    assert batch.ids == [f"a.geojson#{key}" for key in "abcd"]
    assert batch.metadata == [{"a": [1]}, {}, {}, {}]
    assert batch.contours.area.tolist() == pytest.approx([91, 20, 20, 1])
    assert batch.contours.holes.tolist() == [1, 0, 0, 0]
    assert batch.contours.parts.tolist() == [1, 2, 1, 1]
    assert [skip.reason for skip in batch.skipped] == [
        "it has no geometry",
        "it is a Point, which has no area",
    ]


@pytest.mark.parametrize("longitude", [10, -120, 179.999])
def test_a_true_square_at_sixty_north_stays_square(tmp_path, longitude):
    degrees = np.array(square(0, 0, 0.01)) * (2, 1) + (longitude, 59.995)
    degrees[:, 0] = (degrees[:, 0] + 180) % 360 - 180
    outline = only_shape(write(tmp_path / "a.json", feature("Polygon", [degrees.tolist()])))
    assert np.hypot(*np.diff(outline, axis=0).T) == pytest.approx([1112] * 4, rel=1e-3)


@pytest.mark.parametrize(
    ("system", "in_degrees"),
    [("urn:ogc:def:crs:EPSG::4326", True), ("EPSG:4269", True), ("EPSG:32616", False)],
)
def test_a_named_coordinate_system_decides(tmp_path, system, in_degrees):
    crs = {"type": "name", "properties": {"name": system}}
    outline = only_shape(write(tmp_path / "a.json", feature("Polygon", [square(1, 1, 1)], crs=crs)))
    assert (np.ptp(outline) > 1000) == in_degrees


def test_an_f_faces_the_same_way_in_formats_with_y_up_and_y_down(tmp_path):
    up = F * (1, -1) + 1000
    save(grey(draw(F * 4 + 9, (200, 300))), tmp_path / "a.png")
    write(tmp_path / "b.geojson", feature("Polygon", [ring(up)]))
    write(tmp_path / "c.tps", "LM=0\nCURVES=1\nPOINTS=10\n" + rows(up, "{} {}\n"))
    write(tmp_path / "mirrored.csv", rows(up))
    distances = gpushape.pairwise(io.load(tmp_path).contours, method="apbap", mirror=False)[0]
    assert torch.all(distances[1:3] < distances[3] / 3)


def curves(*parts):
    listing = "".join(f"POINTS={len(part)}\n" + rows(part, "{} {}\n") for part in parts)
    return f"CURVES={len(parts)}\n{listing}"


@pytest.mark.parametrize(
    "resave",
    [str, str.lower, lambda text: "\ufeff" + text.replace(".", ",").replace("\n", "\r\n\r\n")],
)
def test_tps_curves_are_joined_end_to_end(tmp_path, resave):
    outline, eye = blob(), blob(seed=3, centre=(500, 400)) / 10
    text = "LM=1\n3 4\n" + curves(outline[:20], eye, outline[30:], outline[20:30][::-1])
    text += "IMAGE=a\nID=7 \nSCALE=0.5\nLM=3\n0 0\n5 0\n0 5\nID=8\n"
    text += "LM=0\n" + curves(outline).replace("=40", "=41") + "ID=9\n"
    joined, landmarks, short = findings(write(tmp_path / "a.TPS", resave(text)))
    assert joined.id == "a.TPS#7"
    assert (joined.shape == outline * (1, -1)).all()
    assert joined.metadata == {"specimen": "7", "image": "a", "scale": 0.5}
    assert "no outline" in landmarks.reason
    assert "POINTS=41" in short.reason


def test_records_that_share_an_id_are_numbered_instead(tmp_path):
    path = write(tmp_path / "a.tps", 2 * ("LM=0\n" + curves(F) + "ID=x\n"))
    assert io.load(path).ids == ["a.tps#0", "a.tps#1"]
