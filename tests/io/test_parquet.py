"""Parquet as Hugging Face datasets, pandas and DuckDB write it. GeoParquet is in test_maps.py."""

import datetime
import json
from decimal import Decimal
from io import BytesIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
import torch
from pycocotools import mask as coco
from samples import F, blob, draw, grey, reasons

from gpushape import ShapeIndex, io, trace
from gpushape.index.writing import ingest

MASKS = np.stack([draw(blob(seed=seed), (100, 80)) for seed in range(3)])


def png(mask):
    grey(mask).save(buffer := BytesIO(), "PNG")
    return buffer.getvalue()


def picture(mask):
    return {"bytes": png(mask), "path": "a.png"}


def runs(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


def text_runs(mask):
    return runs(mask) | {"counts": runs(mask)["counts"].decode()}


def listed_runs(mask):
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    return {"size": mask.shape, "counts": np.diff([0, *changes, mask.size]).tolist()}


def saved(tmp_path, columns, metadata=None, **settings):
    pq.write_table(pa.table(columns, metadata=metadata), path := tmp_path / "a.parquet", **settings)
    return path


@pytest.mark.parametrize(
    "encode",
    [
        png,
        picture,
        np.ndarray.tolist,
        runs,
        text_runs,
        listed_runs,
        lambda mask: json.dumps(text_runs(mask)),
    ],
)
def test_a_column_of_masks_gives_what_tracing_them_gives(tmp_path, encode):
    cells = [None] * 40 + [*map(encode, MASKS)]
    batch = io.load(saved(tmp_path, {"n": range(43), "mask": cells}, row_group_size=7))
    assert batch.ids == [f"a.parquet#{n}" for n in (40, 41, 42)]
    assert [fields["n"] for fields in batch.metadata] == [40, 41, 42]
    assert torch.allclose(batch.contours.points, trace(MASKS).points)
    assert [skip.reason for skip in batch.skipped] == ["its cell is empty"] * 40


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("geom", shapely.Polygon(F).wkb),
        ("geom", shapely.Polygon(F).wkb_hex),
        ("geom", shapely.to_wkb(shapely.force_3d(shapely.Polygon(F)), byte_order=0, flavor="iso")),
        ("segmentation", [F.ravel().tolist()]),
        ("polygon", F.tolist()),
    ],
)
def test_a_column_of_polygons(tmp_path, name, cell):
    batch = io.load(saved(tmp_path, {"boxes": [[[0.0, 0, 9, 9]]], name: [cell]}))
    assert batch.contours.area.tolist() == [shapely.Polygon(F).area]


@pytest.mark.parametrize(
    "cell",
    [
        [*map(text_runs, MASKS)],
        [*map(picture, MASKS)],
        [{"segmentation": text_runs(mask), "kind": n} for n, mask in enumerate(MASKS)],
        {"segmentation": [*map(text_runs, MASKS)], "kind": [0, 1, 2]},
    ],
)
def test_a_row_may_hold_several_shapes_beside_its_photo(tmp_path, cell):
    batch = io.load(saved(tmp_path, {"image": [picture(~MASKS[0])], "masks": [cell], "id": ["x"]}))
    assert batch.ids == [f"a.parquet#x/{n}" for n in range(3)]
    assert batch.contours.area.tolist() == MASKS.sum((1, 2)).tolist()
    assert batch.metadata[2] == {"image": "a.png", "id": "x"} | (
        {"kind": 2} if "kind" in str(cell) else {}
    )


def test_other_columns_become_metadata_that_an_index_can_store(tmp_path):
    columns = {
        "mask": [png(MASKS[0])],
        "label": [1],
        "taken": pa.array([1_000_000_000_000_000_001], pa.timestamp("ns")),
        "day": [datetime.date(2020, 1, 2)],
        "price": [Decimal("1.50")],
        "gap": [float("nan")],
        "site": pa.array(["é"]).dictionary_encode(),
        "nested": [{"a": [1.5], "b": datetime.time(3)}],
        "hash": [b"\x01\x02"],
        "__index_level_0__": [9],
    }
    features = {"info": {"features": {"label": {"names": ["elm", "oak"], "_type": "ClassLabel"}}}}
    path = saved(tmp_path, columns, {"huggingface": json.dumps(features)})
    assert io.load(path).metadata == [
        {"label": 1, "label_name": "oak", "taken": "2001-09-09T01:46:40", "day": "2020-01-02"}
        | {"price": 1.5, "gap": None, "site": "é", "nested": {"a": [1.5], "b": "03:00:00"}}
    ]
    assert ShapeIndex().add(path).added == 1


def test_a_doubt_about_the_column_gets_advice_that_works(tmp_path):
    path = saved(tmp_path, {"before": [png(MASKS[0])], "after": [png(MASKS[1])], "n": [1]})
    assert "before, after all hold shapes; choose one with --columns" in reasons(path)["a.parquet"]
    assert io.load(path, io.ReadOptions(columns="after")).contours.area == MASKS[1].sum()
    assert "takes one of before, after, n" in reasons(path, columns="later")["a.parquet"]
    assert "'n' holds no pictures" in reasons(path, columns="n")["a.parquet"]
    assert (
        "none of its columns holds"
        in reasons(saved(tmp_path, {"x": [1], "y": [b"2"]}))["a.parquet"]
    )


def test_lists_of_points_under_another_name_are_read_only_on_request(tmp_path):
    path = saved(tmp_path, {"path": [F.tolist()], "others": [[(F / 9).tolist()]]})
    assert not io.load(path).ids
    assert io.load(path, io.ReadOptions(columns="path")).contours.area == shapely.Polygon(F).area


def test_a_bad_cell_costs_only_itself_and_no_path_is_opened(tmp_path):
    grey(MASKS[0]).save(other := tmp_path / "other.png")
    cells = [picture(MASKS[0]), {"bytes": None, "path": str(other)}, {"bytes": b"?", "path": None}]
    batch = io.load(saved(tmp_path, {"image": cells, "id": [5, 5, 6]}))
    assert (batch.ids, [skip.id for skip in batch.skipped]) == (
        ["a.parquet#0"],
        ["a.parquet#1", "a.parquet#2"],
    )


def test_a_build_resumes_inside_a_file_and_follows_its_changes(tmp_path, monkeypatch):
    def write(count):
        cells = [shapely.Polygon(blob(12, seed) + 1000).wkb for seed in range(count)]
        return saved(tmp_path, {"geometry": cells}, compression="none")

    def interrupt(shapes, skipped):
        if len(index) >= 1024:
            raise KeyboardInterrupt

    monkeypatch.setattr(ingest, "COMMIT_ROWS", 1)
    monkeypatch.setattr("gpushape.io.streaming._CHUNK_BYTES", 1)
    index, path = ShapeIndex(tmp_path / "index"), write(4200)
    with pytest.raises(KeyboardInterrupt):
        index.add_files(path, workers=0, progress=interrupt)
    done, read = len(index), []
    summary = index.add_files(path, progress=lambda shapes, skipped: read.append(shapes))
    assert 0 < done < 4200 and (summary.added, summary.unchanged, read[0]) == (
        4200 - done,
        done,
        done,
    )
    summary = index.add(write(2000))
    assert (summary.unchanged, summary.removed) == (2000, 2200)
    path.write_bytes(path.read_bytes()[:-9])
    assert (len(index.add(path).skipped), len(index)) == (1, 2000)
