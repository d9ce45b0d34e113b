import csv
import json
import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from index_support import masks, outlines

import gpushape
from gpushape import InputError, ShapeIndex
from gpushape.index import export
from gpushape.index.storage.catalogue import Catalogue
from gpushape.tables import Table

pd, pl = map(pytest.importorskip, ["pandas", "polars"])

IDS = [7, "7", "a.json#1774", "=1+1", "b.geojson#way/7", -3]
FIELDS = [
    {"kind": "oak", "n": 1, "mixed": 1, "score": 0.5, "id": 10, "code": "x"},
    {"kind": "elm", "n": 2.5, "mixed": "1", "box": [1, 2]},
    {"big": 2**62 + 1, "mixed": True},
    {"mixed": "text", "=name": " @SUM(A1)"},
    {"mixed": {"a": None}, "odd": "\ud800\n"},
    {"big": 1, "huge": 2**70},
]


@pytest.fixture(scope="module")
def index():
    shapes = masks(6)
    shapes[5] = shapes[0].flip(0)
    shapes[[1, 4], 45:55, 45:55] = False
    index = ShapeIndex()
    index.add(shapes, IDS, FIELDS)
    return index


def restored(text):
    """The documented way back from a column of mixed kinds."""
    try:
        return None if text is None else json.loads(text)
    except ValueError:
        return text


def test_an_index_is_a_table_that_loses_nothing(index):
    columns = index.to_arrow().to_pydict()
    assert list(map(restored, columns["id"])) == IDS
    assert repr(list(map(restored, columns["mixed"]))) == repr([f.get("mixed") for f in FIELDS])
    for name in ("kind", "n", "big"):
        assert columns[name] == [fields.get(name) for fields in FIELDS]
    assert columns["source_id"] == [None, None, "1774", None, "way/7", None]
    assert (columns["metadata.id"][0], columns["huge"][5]) == (10, str(2**70))
    assert columns["area"] == [fields["area"] for fields in index.metadata(IDS)]
    assert index.to_arrow("kind", where="kind=oak").to_pylist() == [{"id": 7, "kind": "oak"}]


def test_random_columns_survive():
    rng = random.Random(0)
    values = [None, True, 0, -7, 2**53 + 1, 2**63, 0.5, "", "7", '"7"', "null", "oak", "[", [1], {}]
    for _ in range(300):
        given = rng.choices(rng.sample(values, rng.randint(1, 3)), k=6)
        found = Table({"v": given}).to_arrow()["v"].to_pylist()
        plain = all(isinstance(value, str | None) for value in given)
        assert given == [v if plain or not isinstance(v, str) else restored(v) for v in found]


def test_every_result_reaches_pandas_and_polars(index):
    two = outlines(2).repeat(2, 1, 1)
    results = {
        "index": (index, 6, "kind"),
        "search": (index.search(ids=IDS[:3], k=4), 12, "query.kind"),
        "duplicates": (index.duplicates(), 1, "original.kind"),
        "outliers": (index.outliers(), 6, "metadata.score"),
        "evaluation": (gpushape.evaluate(two, list(np.array([0, 1, 0, 1])), "fast"), 2, "label"),
        "skipped": (ShapeIndex().add(torch.zeros(2, 9, 9), [1, "a"]), 2, "reason"),
        "no matches": (index.search(masks(1, 9), radius=0), 0, "distance"),
        "no duplicates": (ShapeIndex().duplicates(), 0, "rotation"),
        "no shapes": (ShapeIndex(), 0, "id"),
    }
    for name, (result, rows, column) in results.items():
        table = result.to_arrow()
        assert (len(table), column in table.column_names) == (rows, True), name
        assert pa.table(result) == table
        assert pl.DataFrame(result).to_dicts() == table.to_pylist()
        assert table.to_pandas().shape == table.shape
    assert results["no matches"][0].to_arrow().schema.field("distance").type == pa.float64()
    assert results["evaluation"][0].to_arrow()["label"].to_pylist() == [0, 1]


def test_a_search_table_has_each_matchs_fields(index):
    found = index.search(ids=IDS[:2], k=6)
    rows = found.to_arrow(["kind", "query.kind", "absent"]).to_pylist()
    for row, match in zip(rows, found.rows(), strict=True):
        assert (restored(row["id"]), row["distance"]) == (match["id"], match["distance"])
        assert row["kind"] == match["metadata"].get("kind")
        assert (row["query.kind"], row["absent"]) == ({7: "oak", "7": "elm"}[match["query"]], None)


def test_rows_still_serve_as_a_list(index):
    [(copy, original, _)] = found = index.duplicates()
    assert (copy, original, found[0].mirrored) == (-3, 7, True)
    assert list(pd.DataFrame(found)) == ["id", "original", "distance"]
    odd = index.outliers()
    assert odd == [*odd] == pickle.loads(pickle.dumps(odd)) == [odd[0]] + odd[1:]  # noqa: RUF005
    odd.sort(key=lambda row: row.score)
    assert odd[:2].to_arrow()["score"].to_pylist() == sorted(row.score for row in odd)[:2]


def test_every_export_agrees_whatever_its_chunks(index, tmp_path, monkeypatch):
    whole = index.to_arrow()
    monkeypatch.setattr(export, "_RUN_ROWS", 2)
    assert index.to_arrow() == whole
    for suffix in ("parquet", "csv", "npz", "jsonl"):
        assert index.export(tmp_path / f"a.{suffix}") == 6
    assert len(list(tmp_path.iterdir())) == 4

    rings = [[ring.tolist() for ring in shape] for shape in index.rings(IDS)]
    lines = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    table, arrays = pq.read_table(tmp_path / "a.parquet"), np.load(tmp_path / "a.npz")
    for rows in (lines, table.to_pylist(), pl.read_parquet(tmp_path / "a.parquet").to_dicts()):
        assert [[row["outline"], *row["rings"]] for row in rows] == rings
        assert [row["code"] for row in rows] == arrays["codes"].tolist()
    assert arrays["rings"].tolist() == [p for _, *others in rings for r in others for p in r]
    assert arrays["ring_counts"].tolist() == [0, 1, 0, 0, 1, 0]
    assert table["metadata.code"] == whole["code"]
    assert table.select(["id", "mixed", "big"]) == whole.select(["id", "mixed", "big"])

    with (tmp_path / "a.csv").open(newline="") as file:
        cells = list(csv.DictReader(file))
    assert [row["id"] for row in cells] == ["7", "7", "a.json#1774", "'=1+1", IDS[4], "-3"]
    assert (cells[3]["'=name"], cells[1]["box"]) == ("' @SUM(A1)", "[1, 2]")
    with pytest.raises(InputError, match="parquet"):
        index.export(tmp_path / "a.npz", fields=["kind"])


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_an_export_reads_each_record_once(index, tmp_path, monkeypatch, suffix):
    asked, shapes = [], Catalogue.shapes
    monkeypatch.setattr(Catalogue, "shapes", lambda c, keys: asked.extend(keys) or shapes(c, keys))
    index.export(tmp_path / f"a.{suffix}", fields=["kind", "solidity"])
    assert len(asked) == len(index)
