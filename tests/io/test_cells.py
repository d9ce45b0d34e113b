"""Shapes as data sets keep them in the cells of tables and in the samples of shards."""

import csv
import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
import shapely
import torch
from samples import F, reasons, write
from test_containers import shard
from test_parquet import MASKS, picture, png, saved, text_runs

from gpushape import ShapeIndex, io

AREA = shapely.Polygon(F).area
FLAT = F.ravel().tolist()
SHAPES = [
    shapely.box(0, 0, 90, 60) - shapely.box(10, 10, 30, 30),
    shapely.Polygon(F) | shapely.box(50, 50, 60, 60),
]


@pytest.fixture
def frame():
    geopandas = pytest.importorskip("geopandas")
    return geopandas.GeoDataFrame(
        {"id": ["007", "b"], "note": ['a, "b"\nc', None]}, geometry=SHAPES
    )


def assert_shapes(batch):
    assert batch.contours.area.tolist() == [shape.area for shape in SHAPES]
    assert (batch.contours.holes.tolist(), batch.contours.parts.tolist()) == ([1, 0], [1, 2])


@pytest.mark.parametrize(
    "columns",
    [
        {"segmentation": [FLAT]},
        {"segmentation": [json.dumps([FLAT])]},
        {"polygon": [[{"x": x, "y": y} for x, y in F.tolist()]]},
        {"labels": [{"segmentation": [FLAT], "category": [3]}]},
        {"shape": [shapely.Polygon(F).wkt]},
        {"segmentation": [[(F / (50, 100)).ravel().tolist()]], "width": [50], "height": [100]},
    ],
)
def test_spellings_of_a_polygon(tmp_path, columns):
    batch = io.load(saved(tmp_path, {"image": [picture(MASKS[0])], **columns}))
    assert batch.contours.area.tolist() == [pytest.approx(AREA)]


def test_shares_of_an_unknown_picture_are_no_pixels(tmp_path):
    path = write(tmp_path / "a.json", [{"segmentation": [(F / 100).ravel().tolist()]}])
    assert "from 0 to 1" in reasons(path)["a.json#0"]


@pytest.mark.parametrize(
    "other",
    [
        {"object_boxes": [[[10.0, 20, 80, 40], [3.0, 4, 5, 6]]]},
        {"attention_mask": [[[1, 1, 1, 0, 0, 0]]]},
        {"masked_image": [picture(MASKS[1])]},
        {"keypoints": [[{"x": x, "y": y} for x, y in F.tolist()]]},
    ],
)
@pytest.mark.parametrize("name", ["mask", "gt", "ground_truth"])
def test_the_mask_is_found_among_other_columns(tmp_path, name, other):
    batch = io.load(saved(tmp_path, {**other, name: [picture(MASKS[0])]}))
    assert batch.contours.area.tolist() == [MASKS[0].sum()]


def test_geoarrow(tmp_path, frame):
    frame.set_crs(32633).to_parquet(path := tmp_path / "a.parquet", geometry_encoding="geoarrow")
    assert_shapes(io.load(path))
    frame.set_geometry(frame.boundary).to_parquet(path, geometry_encoding="geoarrow")
    assert "no area" in reasons(path)["a.parquet"]


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("hexadecimal", [False, True])
def test_csv_with_a_geometry_a_row(tmp_path, frame, name, separator, hexadecimal):
    table = frame.to_wkb(hex=True) if hexadecimal else frame
    table.to_csv(tmp_path / name, sep=separator, encoding="utf-8-sig")
    assert_shapes(batch := io.load(tmp_path / name))
    assert batch.ids == [f"{name}#007", f"{name}#b"]
    assert batch.metadata == [{"id": "007", "note": 'a, "b"\nc'}, {"id": "b"}]


def test_bare_wkt_loses_no_line_and_a_bad_one_costs_only_itself(tmp_path):
    lines = [SHAPES[0].wkt, "POLYGON ((0 0, 1", "POINT (1 2)", f"SRID=32633;{SHAPES[1].wkt}"]
    (path := tmp_path / "a.wkt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    assert_shapes(batch := io.load(path))
    assert [skip.id for skip in batch.skipped] == ["a.wkt.gz#1", "a.wkt.gz#2"]


def test_two_columns_of_wkt_need_a_choice(tmp_path):
    path = write(tmp_path / "a.csv", f'cell,nucleus\n"{SHAPES[0]}","{SHAPES[1]}"\n')
    assert "--columns" in reasons(path)["a.csv"]
    assert io.load(path, io.ReadOptions(columns="nucleus")).contours.area == SHAPES[1].area


@pytest.mark.parametrize("crs", [None, 32633, 4326])
def test_an_export_gives_the_same_shapes_again(tmp_path, frame, crs):
    frame = frame.assign(code=["x", "y"]).set_geometry(frame.scale(0.01, 0.01, origin=(0, 0)))
    frame.set_crs(crs).to_parquet(source := tmp_path / "a.parquet")
    (index := ShapeIndex()).add(first := io.load(source))
    index.export(tmp_path / "b.parquet")
    again = io.load(tmp_path / "b.parquet")
    assert again.ids == [f"b.parquet#{id}" for id in first.ids]
    assert [(fields["id"], fields["code"]) for fields in again.metadata] == [
        ("007", "x"),
        ("b", "y"),
    ]
    assert (again.contours.holes.tolist(), again.contours.parts.tolist()) == ([1, 0], [1, 2])
    assert torch.allclose(again.contours.area, first.contours.area, rtol=0.01)
    matches = index.search(again, k=1, upright=True).to_arrow()
    assert matches["id"].to_pylist() == first.ids
    assert max(matches["distance"].to_pylist()) < 0.1 * float(
        index.search(again, k=2).to_arrow()["distance"][1].as_py()
    )


def test_numbers_in_a_text_table_reach_arrow_as_numbers(tmp_path):
    cells = ["3,-2.5,7,1.5", "4,12,007,1.10"]
    rows = [f"{n},{x},{y},{own}" for n, own in zip("ab", cells, strict=True) for x, y in F]
    path = write(tmp_path / "a.csv", "\n".join(["id,x,y,age,tilt,plot,version", *rows]))
    (index := ShapeIndex()).add(batch := io.load(path))
    expected = {"age": [3, 4], "tilt": [-2.5, 12], "plot": ["7", "007"], "version": ["1.5", "1.10"]}
    for result in (batch, index):
        assert result.to_arrow([*expected]).drop_columns("id").equals(pa.table(expected))
    index.export(tmp_path / "b.csv", fields=["tilt"])
    assert (tmp_path / "b.csv").read_text() == "id,tilt\na.csv#a,-2.5\na.csv#b,12\n"


@pytest.mark.parametrize(
    "members",
    [
        {"0.png": png(MASKS[0])},
        {"0.gt.png": png(MASKS[0])},
        {"0.mask_1.png": png(MASKS[0])},
        {"0.json": text_runs(MASKS[0])},
        {"0.json": {"segmentation": text_runs(MASKS[0]), "label": "oak"}},
    ],
)
def test_a_samples_photo_gives_way_to_its_mask(tmp_path, members):
    batch = io.load(shard(tmp_path / "a.tar", {"0.jpg": png(MASKS[1]), **members}))
    assert batch.contours.area.tolist() == [MASKS[0].sum()]
    assert [skip.id for skip in batch.skipped] == ["0.jpg"]


def test_coco_results_a_line(tmp_path):
    lines = (json.dumps({"image_id": 7, "segmentation": text_runs(mask)}) for mask in MASKS)
    batch = io.load(write(tmp_path / "a.jsonl", "\n".join(lines)))
    assert np.array_equal(batch.contours.area, MASKS.sum((1, 2)))


@pytest.mark.parametrize("above", ["", "\n", "Lakes\n\n", "sep=,\r\n"])
def test_captions_and_blank_lines_are_no_rows_of_wkt(tmp_path, above):
    text = f'{above}WKT,name,depth\n"{SHAPES[0]}",a,3\n  \n"{SHAPES[1]}",b,4\n'
    assert_shapes(batch := io.load(write(tmp_path / "a.csv", text)))
    assert batch.metadata[1] == {"name": "b", "depth": "4"}


def test_long_wkt_is_read_and_unquoted_wkt_is_named(tmp_path):
    disk = shapely.Point(0, 0).buffer(500, quad_segs=2000)
    batch = io.load(write(tmp_path / "a.csv", f'wkt,name\n"{disk.wkt}",a\n{SHAPES[0].wkt},b\n'))
    assert batch.contours.area.tolist() == [pytest.approx(disk.area)]
    assert "quotation marks" in batch.skipped[0].reason


def test_a_point_in_the_first_row_is_no_title(tmp_path):
    text = f',name,geometry\n0,well,POINT (1 2)\n1,lake,"{SHAPES[0]}"\n'
    batch = io.load(write(tmp_path / "a.csv", text))
    assert (batch.metadata, len(batch.skipped)) == ([{"name": "lake"}], 1)


def test_long_wkt_leaves_the_limit_of_the_csv_module_alone(tmp_path):
    disk = shapely.Point(500, 500).buffer(100, quad_segs=2000)
    assert len(disk.wkt) > (limit := csv.field_size_limit())
    assert io.load(write(tmp_path / "a.csv", f'wkt\n"{disk.wkt}"\n')).ids == ["a.csv#0"]
    assert csv.field_size_limit() == limit
