import json
import re
from pathlib import Path

import pytest
from PIL import Image

import gpushape

PAGE = (Path(__file__).parents[2] / "docs" / "collections.md").read_text("utf-8")


def examples(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S))


def test_cluster(indexed):
    done = indexed("cluster ix --format jsonl --fields area --html map.html")
    assert [row["cluster"] for row in done.rows] == [0] * 6 + [1] * 6 + [2] * 6
    assert list(done.rows[0]) == ["id", "cluster", "x", "y", "area"]
    assert "18 shapes into 3 groups" in done.err
    assert "<svg" in Path("map.html").read_text()
    assert indexed("cluster ix --clusters 2 --format jsonl").rows[-1]["cluster"] < 2
    assert "cannot make 19 clusters" in indexed("cluster ix --clusters 19").err


def test_classify_files_stored_ids_and_the_unlabelled(indexed):
    done = indexed("classify ix pictures/b-2.png --format jsonl --fields query.area --html c.html")
    [row] = done.rows
    assert (row["label"], row["novel"], row["nearest"]) == ("b", False, "b-2.png")
    assert "by the labels from names" in done.err
    assert Path("c.html").exists()
    [row] = indexed("classify ix c-1.png --format jsonl --html c.html").rows
    assert row["label"] == "c"
    assert row["nearest"] != "c-1.png"
    assert "name a QUERY" in indexed("classify ix").err
    assert "separate runs" in indexed("classify ix c-1.png pictures/a-0.png").err

    Path("some.csv").write_text("a-0,ash\nb-0,beech\nc-0,cedar\n")
    done = indexed("classify ix --labels some.csv --format jsonl")
    assert [row["label"][0] for row in done.rows] == [*"aaaaabbbbbccccc"]
    assert "only a guess" in done.err


def test_evaluate_holds_groups_out_and_names_confusions(run):
    Path("mixed.csv").write_text("".join(f"{c}-{n},{c == 'a'}\n" for c in "abc" for n in range(6)))
    [row] = run("evaluate pictures --labels mixed.csv --format jsonl").rows
    assert (row["accuracy"], row["confusions"]) == (100, [])
    done = run("evaluate pictures --labels mixed.csv --group-by names --format jsonl")
    assert {"label": "True", "predicted": "False", "count": 6} in done.rows[0]["confusions"]
    assert "True as False (6)" in done.err


def test_commands_say_that_pictures_were_held_out(run):
    outlines = (gpushape.generate(12) * 100 + 200).flatten(1).tolist()
    results = [
        {"segmentation": [outline], "category_id": n % 2, "image_id": n // 4}
        for n, outline in enumerate(outlines)
    ]
    Path("results.json").write_text(json.dumps(results))
    done = run("evaluate results.json --format jsonl")
    assert done.rows[0]["grouped_by"] == "picture"
    assert "held out together" in done.err
    run("index results.json --out coco.index")
    assert "held out together" in run("classify coco.index results.json#0").err
    assert "held out" not in run("classify coco.index results.json#0 --group-by none").err


def test_the_documented_commands(run):
    Image.open("pictures/b-0.png").convert("L").rotate(40).save("new-leaf.jpg")
    pictures = sorted(Path("pictures").iterdir())
    Path("plants.csv").write_text("".join(f"{p.name},{n // 2}\n" for n, p in enumerate(pictures)))
    for picture in pictures:
        (folder := Path("leaves", picture.name[0])).mkdir(parents=True, exist_ok=True)
        picture.rename(folder / picture.name)
    runs = [run(line.removeprefix("gpushape")) for line in examples("bash").splitlines()]
    assert [done.code for done in runs] == [0] * 4
    assert "b/b-" in runs[2].out


def test_the_documented_faiss_search():
    pytest.importorskip("faiss")
    exec(examples("python3?"), scope := {})
    assert scope["rows"].tolist() == scope["nearest"]
