import json
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import torch
from figures import families
from PIL import Image
from pycocotools import mask as coco

import gpushape
from gpushape import InputError, ShapeIndex

BLOBS = gpushape.generate(60, seed=3).double().numpy()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def box(x, y, width, height):
    return np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]], float)


def coco_index(annotations, name="a.json", index=None):
    """Each is (image, rings), or has further fields."""
    records = [
        {
            "id": n,
            "image_id": image,
            "segmentation": [r.ravel().tolist() for r in rings],
            **dict(more),
        }
        for n, (image, rings, *more) in enumerate(annotations)
    ]
    Path(name).write_text(json.dumps({"annotations": records}))
    index = ShapeIndex() if index is None else index
    index.add_files(name, workers=0)
    return index


def of_kind(kind, findings):
    return {row.id: row for row in findings if row.finding == kind}


def number(id_):
    return int(id_.rpartition("#")[2])


def classed(kinds, each, device="cpu"):
    contours, labels = families(kinds, each)
    index = ShapeIndex(device=device)
    index.add(contours)
    return index, dict(enumerate(torch.as_tensor(labels).tolist()))


def test_repeats_are_those_that_pycocotools_finds():
    random = np.random.default_rng(0)
    rings = [b * random.uniform(60, 90) + random.uniform(120, 280, 2) for b in BLOBS]
    rings += [ring + random.normal(0, random.uniform(0, 4), 2) for ring in rings]
    images = [n % 60 % 3 for n in range(120)]
    found = of_kind(
        "repeated", coco_index([(i, [r]) for i, r in zip(images, rings, strict=True)]).audit()
    )
    masks = coco.frPyObjects([(4 * ring).ravel().tolist() for ring in rings], 1600, 1600)
    overlap = np.tril(coco.iou(masks, masks, [0] * 120), -1) * np.equal.outer(images, images)
    assert {*np.flatnonzero(overlap.max(1) > 0.91)} <= {*map(number, found)}
    assert 10 < len(found) < 50
    for row in found.values():
        assert row.score == pytest.approx(overlap[number(row.id), number(row.other)], abs=0.01)


def test_a_repeat_lies_on_one_picture_of_one_file():
    outer, inner = box(10, 10, 90, 90), box(30, 30, 50, 50)
    frame = np.concatenate([outer, outer[:1], inner[::-1], inner[-1:]])
    index = coco_index([(1, [outer]), (2, [outer]), (1, [frame]), (1, [outer + 0.5])])
    coco_index([(1, [outer])], "b.json", index)
    index.add([outer, outer])  # outlines on no picture
    assert [row[1:3] for row in of_kind("repeated", index.audit()).values()] == [
        ("a.json#3", "a.json#0")
    ]


def test_many_exact_repeats_each_name_the_first():
    index = ShapeIndex()
    index.add([box(0, 0, 9, 5)] * 40, metadata={"image": "a.png"})
    assert {row.id: row.other for row in index.audit()} == dict.fromkeys(range(1, 40), 0)


def test_removing_many_near_repeats_leaves_one_of_each():
    shifts = np.random.default_rng(0).normal(0, 0.2, (6, 30, 2)) + 500 * np.arange(6)[:, None, None]
    index = ShapeIndex()
    index.add(box(0, 0, 90, 50) + shifts.reshape(-1, 1, 2), metadata={"image": "a.png"})
    index.remove(list(of_kind("repeated", index.audit())))
    assert index.ids() == [*range(0, 180, 30)]


def test_shapes_whose_picture_is_null_share_none():
    index = ShapeIndex()
    index.add([box(0, 0, 9, 5)] * 4, metadata={"image": [None, None, "a", "a"]})
    assert [*of_kind("repeated", index.audit())] == [3]


@pytest.mark.parametrize("name", ["a.wkt", "a.parquet"])
def test_a_map_in_any_format_has_repeats(name):
    plots = [shapely.Polygon(box(10 + x, 60, 0.002, 0.001)) for x in (0, 0.003, 5e-5)]
    if name == "a.wkt":
        Path(name).write_text("\n".join(plot.wkt for plot in plots))
    else:
        geo = {"primary_column": "geometry", "columns": {"geometry": {"encoding": "WKB"}}}
        table = pa.table({"geometry": shapely.to_wkb(plots)}, metadata={"geo": json.dumps(geo)})
        pq.write_table(table, name)
    index = ShapeIndex()
    index.add_files(name, workers=0)
    assert [row[1:3] for row in index.audit()] == [(f"{name}#2", f"{name}#0")]


def test_repeats_in_yolo_labels_and_on_maps():
    Image.new("RGB", (200, 100)).save("a.png")
    Path("a.txt").write_text("0 .1 .1 .5 .1 .5 .6\n0 .5 .5 .9 .5 .9 .9\n1 .1 .1 .5 .1 .5 .61\n")
    rings = [
        box(10 + x, 60, 0.002, 0.001)[[0, 1, 2, 3, 0]].tolist() for x in (0, 0.003, 5e-5, 3e-4)
    ]
    features = [
        {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [r]}} for r in rings
    ]
    Path("a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    index = ShapeIndex()
    index.add_files(["a.txt", "a.geojson"], workers=0)
    found = of_kind("repeated", index.audit())
    assert {id_: row.other for id_, row in found.items()} == {
        "a.txt#2": "a.txt#0",
        "a.geojson#2": "a.geojson#0",
    }
    assert found["a.geojson#2"].score == pytest.approx(195 / 205, abs=0.005)


def test_broken_shapes_say_why():
    crumbs = [box(40 * n + 10, 30 * (n % 3) + 10, 8, 8) for n in range(7)]
    faults = {
        "speck": [box(5, 5, 2, 2)],
        "pixels wide": [box(5, 5, 20, 1)],
        "as long as wide": [box(5, 5, 900, 4)],
        "7 parts": crumbs,
        "far apart": [box(5, 5, 20, 20), box(400, 300, 15, 15)],
    }
    sound = [[box(9, 9, 40, 40), box(55, 9, 40, 40)], *([b * 60 + 99] for b in BLOBS)]
    annotations = [*enumerate([*faults.values(), *sound]), (99, crumbs, ("iscrowd", 1))]
    found = of_kind("broken", coco_index(annotations).audit())
    assert sorted(map(number, found)) == [0, 1, 2, 3, 4]
    assert all(words in found[f"a.json#{n}"].reason for n, words in enumerate(faults))


def test_what_is_usual_for_a_class_is_not_broken():
    poles = [(n, [box(5, 5, 300 + 9 * n, 3)], ("category_id", 1)) for n in range(10)]
    blobs = [(n, [b * 60 + 99], ("category_id", 2)) for n, b in enumerate(BLOBS)]
    index = coco_index(poles + blobs)
    assert not of_kind("broken", index.audit())
    assert len(of_kind("broken", index.audit(labels=None))) == 10


def test_swapped_labels_are_found_with_their_true_class(device):
    index, true = classed(8, 15, device)
    assert not of_kind("label", index.audit(labels=true))
    swapped = {row: (true[row] + 3) % 8 for row in (4, 5, 50, 111)}
    found = index.audit(labels=true | swapped)
    assert {row.id: row.suggested for row in found[:4]} == {row: true[row] for row in swapped}
    assert all(true[row.other] == row.suggested for row in of_kind("label", found).values())
    assert len(of_kind("label", found)) == 4 and not swapped.keys() & of_kind("outlier", found)


def test_shapes_without_a_label_have_no_vote():
    index, true = classed(6, 24)
    labels = {row: label for row, label in true.items() if row % 3 == 0} | {30: 4}
    assert {
        row.id: row.suggested for row in of_kind("label", index.audit(labels=labels)).values()
    } == {30: 1}


@pytest.mark.parametrize("rare", [2, 10])
def test_classes_of_one_shape_stay_quiet(rare):
    index, labels = classed(4, 40)
    twins = [row for row, label in labels.items() if label == 0][::rare]
    assert not of_kind("label", index.audit(labels=labels | dict.fromkeys(twins, 9)))


def test_labels_that_shape_says_nothing_about_are_not_used():
    index, _ = classed(4, 30)
    found = index.audit(
        labels=dict(enumerate(np.random.default_rng(0).integers(0, 5, 120).tolist()))
    )
    assert found == index.audit(labels=None).rows
    assert "label" not in found.checked and len(found.quiet) == 5


def test_an_outlier_is_judged_within_its_class():
    index, labels = classed(5, 20)
    index.add(BLOBS[7][None], [500])
    [row] = [row for row in index.audit(labels=labels | {500: 2}) if row.id == 500]
    assert (row.finding, labels[row.other]) == ("outlier", 2)
    assert 500 in of_kind("outlier", index.audit(labels=labels))  # without a label, among all


def test_leaks_rank_by_how_sure_they_are():
    star = BLOBS[
        np.argmax([gpushape.resample(b).perimeter ** 2 / gpushape.resample(b).area for b in BLOBS])
    ]
    train, test = ShapeIndex(), ShapeIndex()
    plain = np.array([[0.0, 0], [3, 0], [2.5, 2], [0.5, 2]])
    train.add([plain, star, BLOBS[1]], metadata={"side": "train"})
    test.add([2 * plain + 7, star * (-2, 2), BLOBS[1], BLOBS[2]], metadata={"side": "test"})
    found = test.audit(train)
    assert [row[:3] for row in found[:3]] == [("leak", 2, 2), ("leak", 1, 1), ("leak", 0, 0)]
    assert "mirrored" in found[1].reason
    table = pa.table(found[:3]).to_pydict()
    assert (table["side"], table["other.side"]) == (["test"] * 3, ["train"] * 3)
    assert {*of_kind("leak", test.audit(train, where="id!=2", mirror=False))} == {0}


def test_of_many_boxes_only_those_in_the_same_place_leak():
    train, test = ShapeIndex(), ShapeIndex()
    train.add([box(10 * n, 0, 40, 20) for n in range(50)])
    test.add(
        [box(370, 0, 40, 20), box(0, 90, 40, 20), box(210, 0, 40, 20)[::-1], box(5, 5, 30, 60)]
    )
    assert [row[:3] for row in test.audit(train)] == [("leak", 0, 37), ("leak", 2, 21)]


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8])
def test_tiny_indexes(count):
    index = ShapeIndex()
    index.add(BLOBS[:count], metadata=[{"category": n % 2, "image": 1} for n in range(count)])
    found = index.audit(ShapeIndex())
    assert (len(found), found.audited) == (0, count)
    assert found.to_arrow().column_names[:4] == ["finding", "id", "other", "score"]


def test_labels_that_were_asked_for_must_exist():
    with pytest.raises(InputError, match="species"):
        classed(2, 3)[0].audit(labels="species")


def test_lvis_begins_with_its_six_repeats(data):
    lvis, other = ShapeIndex(), ShapeIndex()
    lvis.add_files(data / "formats/coco/lvis_val_100.json", workers=0)
    other.add_files(data / "formats/coco/instances_val2014_100.json", workers=0)
    found = lvis.audit(other)
    assert {number(row.id) for row in found[:6]} == {389, 390, 443, 445, 446, 639}
    kinds = Counter(row.finding for row in found)
    assert (kinds["repeated"], kinds["label"]) == (6, 0) and len(found) < 50


@pytest.mark.parametrize(("folder", "how"), [("mpeg7", "names"), ("swedish_leaf", "folders")])
def test_swapped_labels_in_public_sets(data, folder, how):
    index = ShapeIndex()
    index.add_files(data / folder)
    ids, random = index.ids(), np.random.default_rng(0)
    names, classes = np.unique(gpushape.io.labels.find_labels(ids, how), return_inverse=True)
    rows = random.choice(len(ids), round(0.03 * len(ids)), replace=False)
    classes[rows] = (classes[rows] + random.integers(1, len(names), len(rows))) % len(names)
    found = of_kind("label", index.audit(labels=dict(zip(ids, classes.tolist(), strict=True))))
    assert len(found.keys() & {ids[row] for row in rows}) >= 0.9 * max(len(found), len(rows))
