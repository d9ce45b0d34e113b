"""Files that were once misread, with the values that their sources give."""

import numpy as np
import pytest
import shapely

import gpushape
from gpushape import io


@pytest.fixture
def load(data):
    return lambda name, **options: io.load(data / "reports" / name, io.ReadOptions(**options))


@pytest.mark.parametrize(
    ("name", "objects", "areas"),
    [
        ("pictures/scanner-edge.jpeg", "auto", [285_873]),
        ("pictures/faint-rim.jpg", "auto", [370_873]),
        ("pictures/ink-drawings.jpg", "each", [85_051, 62_323, 60_496, 58_055]),
        ("pictures/instances.png", "auto", [44_403, 14_690, 14_002, 11_672, 7463, 991]),
        ("pictures/figure-margin.png", "auto", [35_216]),
        ("pictures/fills-frame.png", "auto", [2760]),
        ("pictures/two-at-edge.png", "each", [265_472, 139_911]),
        ("pictures/trimap.png", "auto", [7831]),
        ("pictures/tight-white.png", "auto", [12_534]),
        ("pictures/bool.tif", "labels", [3200]),
        ("pictures/int64.tif", "auto", [3200, 900, 900]),
        ("pictures/big-endian.tif", "auto", [3200, 900, 900]),
        ("pictures/imagej-stack.tif", "auto", [3200] * 5),
        ("pictures/gdal-mask.tif", "auto", [3200]),
        ("pictures/16-bit-transparent.png", "auto", [3200]),
        ("pictures/channels-last.npy", "auto", [1928, 1356, 1096, 879]),
        ("annotations/seam-ring.txt", "auto", [7448]),
        ("annotations/yolo-background", "auto", [3200]),
        ("annotations/yolo-track", "auto", [3200]),
        ("annotations/bowtie.json", "auto", [5000, 4762]),
        ("annotations/sofa.json", "each", [7024, 5460, 819, 434]),
        ("outlines/counts-row.txt", "auto", [0.07316]),
        ("outlines/counts-row-clean.txt", "auto", [0.07316]),
        ("outlines/airfoil.dat", "auto", [0.05356]),
        ("outlines/two-keys.csv", "auto", [100] * 4),
        ("outlines/cellpose_cp_outlines.txt", "auto", [1928, 1356, 1096, 879]),
    ],
)
def test_areas(load, name, objects, areas):
    found = load(name, objects=objects).contours.area.tolist()
    assert sorted(found, reverse=True) == pytest.approx(areas, rel=0.01)


@pytest.mark.parametrize(
    ("name", "holes"),
    [
        ("pictures/faint-rim.jpg", 0),
        ("pictures/fills-frame.png", 1),
        ("annotations/seam-ring.txt", 1),
        ("outlines/two-outlines.tps", 1),
    ],
)
def test_holes(load, name, holes):
    assert load(name).contours.holes.tolist() == [holes]


@pytest.mark.parametrize(
    ("name", "field", "values"),
    [
        ("pictures/int64.tif", "label", [1, 2, 300]),
        ("pictures/big-endian.tif", "label", [1, 2, 300]),
        ("annotations/yolo-background", "category", ["leaf"]),
        ("annotations/sa1b.json", "image", ["sa_7.jpg"]),
        ("outlines/repeated-key.csv", "species", ["oak", "elm", "oak"]),
        ("outlines/two-keys.csv", "cell", [*"1212"]),
        ("outlines/numeric-column.csv", "id", ["leaf0", "leaf1", "leaf2", "leaf3"]),
        ("outlines/cells.csv.gz", "label_id", [*"1234"]),
    ],
)
def test_metadata(load, name, field, values):
    assert [fields[field] for fields in load(name).metadata] == values


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pictures/tight-black.png", "--foreground"),
        ("annotations/yolo-pose/a.txt", "keypoints"),
        ("outlines/open-curves.tps", "do not form an outline"),
    ],
)
def test_refusals(load, name, cause):
    batch = load(name)
    assert not batch.ids
    assert {cause in skip.reason for skip in batch.skipped} == {True}


def test_the_advice_for_a_tight_crop_works(load):
    assert load("pictures/tight-black.png", foreground="dark").contours.area.tolist() == [10_868]


def test_the_outer_of_two_tps_outlines_is_the_main_ring(load):
    (ring,) = load("outlines/two-outlines.tps").contours.points
    assert shapely.Polygon(ring).area == pytest.approx(31_287, rel=0.01)


def test_lengths_compare_as_numbers(load):
    assert sum(float(f["length"]) > 10 for f in load("outlines/numeric-column.csv").metadata) == 3


def test_naparis_first_axis_is_the_row(load, data):
    table = np.loadtxt(
        data / "reports/outlines/napari.csv", delimiter=",", skiprows=1, usecols=(0, 4, 3)
    )
    for index, points in enumerate(load("outlines/napari.csv").contours.points.numpy()):
        assert points.min(0) == pytest.approx(table[table[:, 0] == index, 1:].min(0), abs=0.1)


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        ("different", []),
        ("comb", [("mirrored.png", "a.png")]),
        ("lvis.json", [("lvis.json#443", "lvis.json#437")]),
        ("polygon-and-rle.json", [("polygon-and-rle.json#1", "polygon-and-rle.json#1883614")]),
    ],
)
def test_copies(data, tmp_path, name, pairs):
    index = gpushape.ShapeIndex(tmp_path / "index")
    index.add(data / "reports/copies" / name)
    assert [copy[:2] for copy in index.duplicates()] == pairs
