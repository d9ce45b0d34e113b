import csv
from pathlib import Path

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


def test_an_export_may_name_its_ids(indexed):
    assert indexed("export ix -o a.csv --fields id,area").code == 0
    assert Path("a.csv").read_text().startswith("id,area\n")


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


@pytest.mark.parametrize("line", ["search ix pictures/a-0.png", "outliers ix", "cluster ix"])
def test_any_list_of_shapes_takes_measures(indexed, line):
    measured = indexed("measure ix --fields solidity --format jsonl").rows
    solidity = {row["id"]: row["solidity"] for row in measured}
    for fields in ("solidity,area", "all,solidity"):
        rows = indexed(f"{line} --fields {fields} --format jsonl").rows
        assert rows and all(row["area"] for row in rows)
        assert [r["solidity"] for r in rows] == pytest.approx([solidity[r["id"]] for r in rows])


def test_a_measure_is_never_blank_for_want_of_an_index():
    index, shapes = gpushape.ShapeIndex(), gpushape.generate(4)
    index.add(shapes, [7, "7", 0, "a"], [{"kind": "x"}, {"kind": "y"}, {}, {"angle": 400}])
    results = index.search(ids=["7", 7], k=3, where={"id": [7, "7", 0]})
    measured = dict(zip(index.ids(), index.measure().to_arrow().to_pylist(), strict=True))
    table = results.to_arrow(["solidity", "angle", "measure.angle", "metadata.kind"], index)
    for row, match in zip(table.to_pylist(), results.rows(), strict=True):
        own = measured[match["id"]]
        wanted = pytest.approx([own["solidity"], own["angle"]])
        assert [row["solidity"], row["measure.angle"]] == wanted
        assert (row["angle"], row["metadata.kind"]) == (None, match["metadata"].get("kind"))
    with pytest.raises(gpushape.InputError, match=r"to_arrow\(fields, index\)"):
        results.to_arrow(["solidity"])
    with pytest.raises(gpushape.InputError, match="column `id`"):
        results.to_arrow(["query.solidity"], index)
