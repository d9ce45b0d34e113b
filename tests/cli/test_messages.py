import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest


def test_repeated_reasons_are_counted_and_can_be_listed(indexed):
    stubs = [{"id": n, "segmentation": [[1, 1] * (1 + n % 2)]} for n in range(2000)]
    Path("pictures/stubs.json").write_text(json.dumps({"annotations": stubs}))
    np.save("pictures/blank.npy", np.zeros((2, 9, 9)))
    for line in ("index pictures --out ix", "distances pictures --method fast --out d.npz"):
        brief = indexed(line).err
        assert len(brief.splitlines()) < 10
        assert "blank.npy#1" in brief
        assert "1,997 more" in brief
        assert "--list-skipped names all 2,002" in brief
        assert indexed(line, "--list-skipped").err.count("skipped ") == 2002


@pytest.mark.parametrize("line", ["index {} --out ix", "distances {} --method fast --out d.npz"])
def test_files_in_no_known_format_are_counted_by_suffix(run, line):
    Path("pictures/odd").mkdir()
    for name in ("a.xyz", "b.XYZ", "c.pdf", "Makefile", ".hidden"):
        Path("pictures/odd", name).write_text("?")
    for source, code in (("pictures/odd", 1), ("pictures", 0)):
        done = run(line.format(source))
        assert done.code == code
        assert "4 files in no known format: 2 .xyz, 1 without a suffix, 1 .pdf." in done.err


def test_fields_become_columns(run, coco):
    coco("a.json", [172, 173])
    coco("b.json", [8, 9])
    run("index a.json b.json --out ix")

    def cells(line):
        done = run(line, "--format", "csv")
        assert done.code == 0, done.err
        return list(csv.reader(io.StringIO(done.out)))

    assert cells(
        "search ix b.json#8 -k 1 --fields category,source_id --fields query.source_id"
    ) == [
        ["query", "rank", "id", "distance", "category", "source_id", "query.source_id"],
        ["b.json#8", "1", "a.json#172", "0.0", "'=cat", "172", "8"],
    ]
    assert [row[-2:] for row in cells("duplicates ix --fields source_id,original.source_id")] == [
        ["source_id", "original.source_id"],
        ["8", "172"],
        ["9", "173"],
    ]
    assert cells("outliers ix --fields score")[0][2:] == ["score", "nearest", "metadata.score"]
    assert {"area", "image_id", "nearest.category"} < set(cells("outliers ix --fields all")[0])
    assert "'query.nothing'" in run("search ix b.json --fields query.area,query.nothing").err
    assert "dog" in run("search ix --id a.json#173 -k 1 --fields category").out
    assert run("export ix --out a.csv --fields category --where source_id=173").code == 0
    assert Path("a.csv").read_text() == "id,category\na.json#173,dog\n"


@pytest.mark.parametrize("line", ["search ix --id a-0.png", "outliers ix", "export ix --out a.csv"])
def test_an_unknown_field_is_an_error_that_lists_the_known(indexed, line):
    done = indexed(line, "--fields", "aera")
    assert (done.code, done.out) == (1, "")
    assert "'aera'" in done.err
    assert indexed(line, "--fields", done.err.rpartition(", or ")[2].strip()).code == 0
