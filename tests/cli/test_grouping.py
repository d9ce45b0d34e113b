from pathlib import Path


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
    rows = indexed("classify ix --labels some.csv --format jsonl").rows
    assert [row["label"][0] for row in rows] == [*"aaaaabbbbbccccc"]


def test_evaluate_holds_groups_out_and_names_confusions(run):
    Path("mixed.csv").write_text("".join(f"{c}-{n},{c == 'a'}\n" for c in "abc" for n in range(6)))
    [row] = run("evaluate pictures --labels mixed.csv --format jsonl").rows
    assert (row["accuracy"], row["confusions"]) == (100, [])
    done = run("evaluate pictures --labels mixed.csv --group-by names --format jsonl")
    assert {"label": "True", "predicted": "False", "count": 6} in done.rows[0]["confusions"]
    assert "True as False (6)" in done.err
