import csv

import pytest

import gpushape


def test_files_and_their_index_give_the_same_table(indexed):
    exact = indexed("measure pictures --harmonics 2 --format jsonl").rows
    assert exact == gpushape.measure("pictures", 2).to_arrow([]).to_pylist()
    stored = indexed("measure ix --harmonics 2 --format jsonl").rows
    for name in ("area", "centroid_x", "major_axis", "solidity", "circularity"):
        assert [row[name] for row in stored] == pytest.approx([r[name] for r in exact], rel=0.02)


def test_measures_filter_and_export(indexed):
    solid = [row["id"] for row in indexed("measure ix --where solidity>0.75 --format jsonl").rows]
    assert 0 < len(solid) < 18
    assert indexed("export ix -o a.csv --fields all,solidity").code == 0
    with open("a.csv") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    assert [r["id"] for r in rows if float(r["solidity"]) > 0.75 and r["area"]] == solid
    assert indexed("remove ix --where solidity>0.75").out.startswith(f"{len(solid)} removed")


def test_fields_are_added_as_text(run, coco):
    coco("a.json", [5, 6])
    lines = run("measure a.json --fields category --format csv").out.splitlines()
    assert [line.rpartition(",")[2] for line in lines] == ["category", "'=cat", "dog"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("measure pictures --where area>5", "needs an index"),
        ("measure ix pictures", "give it alone"),
        ("measure nowhere", "no such file"),
        ("measure pictures --harmonics 5000", "up to 1,000"),
    ],
)
def test_mistakes_are_named(indexed, line, message):
    done = indexed(line)
    assert done.code == 1
    assert message in done.err
