import os
import re
import shlex
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from PIL import Image

import gpushape


def picture(name):
    return np.asarray(Image.open(f"pictures/{name}.png"))


@pytest.fixture
def sources(run, coco):
    """A folder with ids of every form."""
    coco("data/a.json", [172, 173, 17])
    coco("data/a.json#17.json", ["x#y", "http://z//w/"], 1)
    shutil.copy("pictures/a-0.png", "data/no#1.png")
    labels = np.hstack([picture("b-0"), picture("c-0") * np.uint8(2)]).astype(np.uint8)
    Image.fromarray(labels).save("data/labels.png")
    np.save("data/stack.npy", np.stack([labels[:, ::-1] * 3, labels * 0]).repeat(2, 1))
    with ZipFile("data/set#2.zip", "w") as archive:
        archive.write("pictures/a-5.png", "in/b#.png")
        coco("c.json", [5, 6], 2)
        archive.write("c.json", "in/c.json")
    return gpushape.io.load("data")


def test_each_id_names_its_shape_behind_its_folder(sources):
    assert {"a.json#17.json#x#y", "stack.npy#0#6", "set#2.zip/in/c.json#6"} < set(sources.ids)
    wanted = sources.ids[::-1]
    picked = gpushape.io.load([f"data/{id}" for id in wanted])
    assert picked.ids == [id.removeprefix("set#2.zip/") for id in wanted]
    assert picked.metadata == sources.metadata[::-1]
    assert picked.contours.points.allclose(sources.contours.points.flip(0))
    assert gpushape.io.load("data/stack.npy#0").ids == ["stack.npy#0#3", "stack.npy#0#6"]


def test_each_printed_id_is_a_query(run, sources):
    run("index data --out ix")
    ids = [row["id"] for row in run("search ix pictures/a-1.png -k 99 --format jsonl").rows]
    assert sorted(ids) == sorted(sources.ids)
    mixed = [f"data/{id}" if n % 3 else id for n, id in enumerate(ids)]
    for queries in (ids, mixed):
        rows = run("search ix -k 1 --format jsonl --html page.html", *queries).rows
        assert [(row["id"], row["distance"]) for row in rows] == [(id, 0) for id in ids]


def test_compare_and_inspect_take_ids(run, sources):
    run("index data --out ix")
    rows = run("search ix data/a.json#172 -k 99 --format jsonl").rows
    expected = {row["id"]: row["distance"] for row in rows}["a.json#173"]
    for pair in ("data/a.json#172 data/a.json#173", "a.json#172 data/a.json#173 --index ix"):
        [row] = run(f"compare {pair} --format jsonl").rows
        assert row["distance"] == pytest.approx(expected, abs=1e-6)
    assert re.findall(r"^\S+", run("inspect data/a.json#17").out, re.M) == ["a.json#17"]
    assert "category: dog" in run("inspect a.json#173 --index ix").out
    assert "skipped: the mask is empty" in run("inspect data/stack.npy#1").out


def test_commands_that_take_collections_take_ids(run, sources):
    three = "data/a.json#17", "pictures/a-0.png", "data/labels.png#2"
    assert run("distances --out d.npz", *three).code == 0
    assert np.load("d.npz")["ids"].tolist() == ["a.json#17", "a-0.png", "labels.png#2"]
    assert run("index --out ix", *three).out.startswith("3 added")
    assert "inputs" in run("inspect data/labels.png#2 --out data/labels.png").err


def test_a_namesake_or_an_edited_file_is_read_and_not_looked_up(run, coco):
    coco("train/a.json", [1, 2])
    run("index train --out ix")
    line = "search ix a.json#1 -k 1 --format jsonl"
    coco("a.json", [1, 2], seed=5)
    assert run(line).rows[0]["distance"] > 0
    coco("a.json", [2, 1])
    assert run(line).rows[0]["id"] == "a.json#2"


def test_an_id_keeps_its_meaning_without_the_options_that_made_it(run):
    Image.fromarray(np.vstack([picture("a-0"), picture("c-0")])).save("pair.png")
    [row] = run("compare pair.png#2 pictures/c-0.png --format jsonl").rows
    assert row["distance"] < 0.01
    Image.fromarray(np.hstack([picture("a-0") * np.uint8(2), picture("c-0")])).save("labels.png")
    run("index labels.png --objects each --out ix")
    [row] = run("search ix labels.png#1 -k 1 --format jsonl").rows
    assert row["id"] == "labels.png#1"


def test_integer_ids_are_queries(run):
    with gpushape.ShapeIndex("ix") as index:
        index.add(gpushape.generate(3), [0, "1", 1])
    rows = run("search ix 0 1 -k 1 --format jsonl").rows
    assert [row["id"] for row in rows] == [0, "1"]
    assert run("compare 0 1 --index ix").code == 0


@pytest.mark.parametrize("source", ["data", "data/a.json", "data/set#2.zip", "data/stack.npy#0"])
def test_compare_suggests_a_query_that_works(run, sources, source):
    [query] = shlex.split(run("compare pictures/a-0.png", source).err.rpartition("such as")[2])
    assert run("compare pictures/a-0.png", query).code == 0


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("data/a.json#1", "no shape called '1'"),
        ("data/set#2.zip/in/d.png", "no shape called 'in/d.png'"),
        ("data/stack.npy#0#1", "its first is 'stack.npy#0#3'"),
        ("data/bad.json#1", "not valid JSON"),
        ("a.json#172", "--index"),
        ("x" * 5000 + "#1", "no such file"),
    ],
    ids=range(6),
)
def test_an_id_that_names_nothing(run, sources, query, cause):
    Path("data/bad.json").write_text("{")
    done = run("inspect", query)
    assert (done.code, cause in done.err) == (1, True), done.err
    assert not os.access("gpushape-inspect.png", os.F_OK)
