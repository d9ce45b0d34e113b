import json
from pathlib import Path

from PIL import Image


def test_audit_lists_ranks_and_shows(run, coco):
    coco("set/a.json", range(12))
    document = json.loads(Path("set/a.json").read_text())
    first = document["annotations"][0]
    speck = first | {"id": 51, "segmentation": [[5, 5, 7, 5, 7, 7]]}
    document["annotations"] += [speck, first | {"id": 50, "category_id": 1}]
    document["images"] = [{"id": 1, "file_name": "1.jpg"}]
    Path("set/a.json").write_text(json.dumps(document))
    Image.new("RGB", (200, 200), "green").save("set/1.jpg")
    run("index set/a.json --out ix")

    done = run("audit ix --format jsonl --fields category,other.category --html page.html")
    repeated, broken = done.rows[:2]
    assert [*repeated.values()][:4] == ["repeated", "a.json#50", "a.json#0", 1]
    assert (repeated["category"], repeated["other.category"]) == ("dog", "=cat")
    assert (broken["id"], broken["other"], broken["other.category"]) == ("a.json#51", None, None)
    assert "14 shapes: 1 repeated, 1 broken" in done.err
    assert "image/jpeg" in Path("page.html").read_text()
    assert len(run("audit ix -k 1 --html page.html --photos none").out.splitlines()) == 2
    assert "image/jpeg" not in Path("page.html").read_text()
    assert "repeated" not in run("audit ix --where category=dog --labels none").out


def test_audit_finds_leaks_and_a_file_in_the_wrong_class(run):
    Path("pictures/a-5.png").rename("pictures/c-9.png")
    run("index pictures --out ix")
    run("index pictures/b-2.png --out other")
    rows = run("audit ix other --format jsonl --html page.html").rows
    assert (rows[0]["finding"], rows[0]["id"]) == ("leak", "b-2.png")
    assert [(r["id"], r["suggested"]) for r in rows if r["finding"] == "label"] == [
        ("c-9.png", "a")
    ]
    assert "labelled c, but shaped like a" in Path("page.html").read_text()


def test_a_mistake_is_named_before_the_work(indexed):
    for line, cause in {
        "audit ix --photos pictures": "--html",
        "audit ix --html a.html --photos nowhere": "nowhere",
        "audit ix --labels species": "species",
        "audit ix missing": "missing",
    }.items():
        done = indexed(line)
        assert (done.code, done.out) == (1, "") and cause in done.err
