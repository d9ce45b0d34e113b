import json
import re

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco
from samples import findings, in_place

import gpushape
from gpushape import io
from gpushape.io.datasets import ETH80, MPEG7, SwedishLeaf


@pytest.mark.parametrize(
    ("kind", "folder", "count", "classes"),
    [
        (MPEG7, "mpeg7", 1400, 70),
        (ETH80, "eth80", 3280, 8),
        (SwedishLeaf, "swedish_leaf", 1125, 15),
    ],
)
def test_every_benchmark_picture_comes_out_right(data, kind, folder, count, classes):
    dataset = kind(data / folder)
    assert (len(dataset), len(dataset.classes)) == (count, classes)
    for id, (mask, _) in zip(dataset.ids, dataset, strict=True):
        values = np.asarray(Image.open(data / folder / id).convert("L"))
        if id == "rat-09.gif":  # the one that is black on white
            values = ~values
        mask = mask.numpy() > 0
        assert mask[values > 190].all() and not mask[values < 64].any(), id


def test_each_leaf_scan_finds_its_own_mask_first(data):
    scans, masks = io.load(data / "formats/leaf_scans"), io.load(data / "swedish_leaf")
    nearest = gpushape.pairwise(scans.contours, masks.contours, method="fast").argmin(1)
    assert len(scans) == 15
    assert [masks.ids[row].split("/")[1][:-4] for row in nearest] == [id[:-4] for id in scans.ids]


@pytest.mark.parametrize(
    ("name", "objects", "count"),
    [
        ("coco/instances_val2014_100.json", "largest", 839),
        ("coco/instances_val2014_fakesegm100_results.json", "largest", 734),
        ("labels/mask2d.tif", "labels", 125),
        ("labels/2011_000003.png", "labels", 3),
    ],
)
def test_every_annotation_is_read(data, name, objects, count):
    batch = io.load(data / "formats" / name, io.ReadOptions(objects=objects))
    assert (len(set(batch.ids)), batch.skipped) == (count, [])


def test_coco_results_equal_pycocotools(data):
    path = data / "formats/coco/instances_val2014_fakesegm100_results.json"
    for item, record in zip(findings(path), json.loads(path.read_text()), strict=True):
        runs = record["segmentation"]
        again = coco.encode(np.asfortranarray(in_place(item, runs["size"]), np.uint8))
        assert again["counts"].decode() == runs["counts"]


@pytest.mark.parametrize(
    ("pattern", "marker", "skipped"),
    [
        ("geojson/*", '"Feature"', {}),
        ("tps/*", "LM=", {"allo1.tps#2": "it announces 4 curves but has 3"}),
        ("yolo/*.txt", ".+", {}),
    ],
)
def test_every_record_is_read(data, pattern, marker, skipped):
    paths = list((data / "formats").glob(pattern))
    batch = io.load(paths)
    records = sum(len(re.findall(marker, path.read_text())) for path in paths)
    assert {skip.id: skip.reason for skip in batch.skipped} == skipped
    assert len(batch) == records - len(skipped) > 0


def test_areas_from_degrees_are_square_metres(data):
    batch = io.load(data / "formats/geojson/nebraska_wgs84_with_nodata_labels.geojson")
    ratios = batch.contours.area.numpy() / [1e4 * record["HECTARES"] for record in batch.metadata]
    assert np.median(ratios) == pytest.approx(1, abs=0.01)
