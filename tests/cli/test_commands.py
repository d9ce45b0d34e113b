import csv
import io
import os
import pty
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpushape
from gpushape.cli import app

AWKWARD = ["=1+1.png", "<script>alert(1)<.png", '[red]it\'s "x", y[.png', "\x1b[2Jé.png"]


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "gpushape", "search", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "QUERY" in done.stdout
    assert not re.search(r"\| +(torch|numpy)$", done.stderr, re.MULTILINE)


def test_the_manual_names_every_command_and_option():
    import typer.main

    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
    for name, command in typer.main.get_command(app).commands.items():
        assert f"gpushape {name}" in manual
        for flags in ([*p.opts, *p.secondary_opts] for p in command.params):
            assert not flags[0].startswith("-") or any(flag in manual for flag in flags), flags


def test_search_lists_a_shapes_class(indexed):
    rows = indexed("search ix pictures/b-2.png -k 6 --format jsonl").rows
    assert [(row["query"], row["rank"]) for row in rows] == [("b-2.png", n + 1) for n in range(6)]
    assert (rows[0]["id"], rows[0]["distance"]) == ("b-2.png", 0)
    assert {row["id"][0] for row in rows} == {"b"}
    assert indexed("search ix --id b-2.png -k 6 --format jsonl").rows == rows
    table = indexed("search ix --id b-2.png --method fast --radius 0").out.splitlines()
    assert [line.split() for line in table] == [
        ["query", "rank", "id", "distance"],
        ["b-2.png", "1", "b-2.png", "0.0000"],
    ]


def test_a_bad_file_is_named_and_only_strict_fails(indexed):
    Path("pictures/bad.png").write_bytes(b"not a picture")
    for line in ("index pictures --out ix", "search ix pictures --method fast"):
        done = indexed(line)
        assert done.code == 0
        assert "skipped bad.png: " in done.err
        assert indexed(line, "--strict").code == 1
    assert indexed("info ix --format jsonl").rows[0]["count"] == 18


def test_several_objects_are_counted_and_can_be_kept(run):
    pair = np.hstack([np.asarray(Image.open(f"pictures/{kind}-0.png")) for kind in "ab"])
    Image.fromarray(pair).save("pair.png")
    assert "--objects each" in run("index pair.png --out one --objects largest").err
    assert run("index pair.png --out two --objects each").out.startswith("2 added")


def test_ids_stay_text_everywhere(run):
    for n, name in enumerate(AWKWARD):
        os.renames(f"pictures/a-{n}.png", f"odd/{name}")
    run("index odd --out ix")
    line = "search ix pictures/a-5.png --method fast --format"
    assert {row["id"] for row in run(line, "jsonl").rows} == set(AWKWARD)
    cells = {row["id"] for row in csv.DictReader(io.StringIO(run(line, "csv").out))}
    assert cells == {"'=1+1.png", *AWKWARD[1:3], "\\x1b[2Jé.png"}
    table = run(line, "table", "--html", "page.html").out
    assert "\x1b" not in table
    assert all(name in table for name in AWKWARD[:3])
    page = Path("page.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert run("remove ix", *AWKWARD).out.startswith("4 removed")


def test_upkeep(indexed):
    with gpushape.ShapeIndex("ix") as index:
        index.add(gpushape.generate(2), [5, 6], {"batch": 3})
    assert indexed("remove ix a-0.png 5").out.startswith("2 removed")
    assert indexed("remove ix --where batch=3").out.startswith("1 removed")
    assert indexed("compact ix").code == 0
    [facts] = indexed("info ix --format jsonl").rows
    assert (facts["count"], facts["removed"], facts["segments"]) == (17, 0, 1)
    assert indexed("export ix --out all.npz").code == 0
    assert len(np.load("all.npz")["ids"]) == 17
    assert indexed("verify ix")[:2] == (0, "OK: checked 17 shapes.\n")
    [segment] = Path("ix").glob("*.safetensors")
    segment.write_bytes(segment.read_bytes()[:-9] + b"123456789")
    done = indexed("verify ix")
    assert done.code == 1
    assert segment.stem in done.err


def test_a_dry_run_lists_what_a_removal_removes(indexed):
    where = "--where", "holes=0 and id in (a-0.png, 'b-1.png')"
    assert indexed("remove ix --dry-run", *where).out.split() == ["a-0.png", "b-1.png"]
    assert indexed("remove ix", *where).out.startswith("2 removed")


def test_splits_are_no_classes_and_a_lone_shape_is_left_out(run):
    for n, file in enumerate(sorted(Path("pictures").iterdir())):
        os.renames(file, f"set/{('train', 'val')[n % 2]}/{file.name if n else 'lone-1.png'}")
    done = run("evaluate set --method fast --format jsonl")
    assert (done.rows[0]["shapes"], done.rows[0]["classes"]) == (17, 3)
    assert "--labels names" in done.err
    assert "only one shape: 'lone'" in done.err


def test_a_terminal_that_lacks_an_ids_letters_spells_them_out(run, monkeypatch):
    os.renames("pictures/a-0.png", "leaves/葉.png")
    run("index leaves --out ix")
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert run("search ix leaves").code == run("search --help").code == 0
    terminal.seek(0)
    assert "\\u8449.png" in terminal.read()


def test_duplicates_and_outliers(run):
    Path("test").mkdir()
    Image.open("pictures/c-3.png").transpose(Image.Transpose.TRANSPOSE).save("test/leak.png")
    Image.fromarray(np.pad(np.ones((4, 200), bool), 30)).save("test/needle.png")
    run("index pictures --out train")
    run("index test --out test.index")
    run("index pictures test --out both")
    [leak] = run("duplicates test.index train --format jsonl --html leaks.html").rows
    assert (leak["id"], leak["original"]) == ("leak.png", "c-3.png")
    [copy] = run("duplicates both --threshold 0.001 --format jsonl").rows
    assert copy == pytest.approx(leak, abs=1e-4)
    [odd] = run("outliers both -k 1 --format jsonl --html odd.html").rows
    assert odd["id"] == "needle.png"
    assert "leak.png" in Path("leaks.html").read_text()
    assert "needle.png" in Path("odd.html").read_text()


def test_holes_and_pose_reach_every_command(run):
    ring = np.asarray(Image.open("pictures/a-0.png")).copy()
    ring[60:80, 70:100] = False
    Image.fromarray(ring).save("pictures/d-0.png")
    Image.fromarray(np.rot90(ring).repeat(2, 0).repeat(2, 1)).save("pictures/d-1.png")
    run("index pictures --out ix")

    def apart(other, *flags):
        rows = run(f"search ix --id d-0.png -k 99 --format jsonl {' '.join(flags)}").rows
        [row] = run(f"compare pictures/d-0.png pictures/{other} --format jsonl", *flags).rows
        assert {r["id"]: r["distance"] for r in rows}[other] == pytest.approx(row["distance"])
        return row["distance"]

    assert apart("a-0.png", "--outer-only") == 0 < 0.1 < apart("a-0.png")
    assert apart("d-1.png") < 0.1 < min(apart("d-1.png", f) for f in ("--upright", "--same-size"))
    [copy] = [r for r in run("duplicates ix --format jsonl").rows if r["original"] == "d-0.png"]
    assert (copy["mirrored"], round(copy["rotation"]), round(copy["scale"], 1)) == (False, -90, 2)
    assert "d-1.png" not in run("duplicates ix --upright").out
    run("search ix --id d-0.png -k 1 --html page.html")
    assert all(d.count("M") == 2 for d in re.findall(r' d="(.*?)"', Path("page.html").read_text()))


def test_a_format_1_index_says_so_until_it_is_upgraded(run):
    shutil.copytree(Path(__file__).parents[1] / "released/format1/index", "old")
    [advice] = re.findall("`gpushape (.*)`", run("search old pictures/a-0.png").err)
    done = run(advice)
    assert (done.out.split(";")[0], "of 6 shapes" in done.err) == ("Encoded 19 shapes", True)
    assert run("search old pictures/a-0.png").err == ""


def test_distances_are_pairwise(run):
    assert run("distances pictures --out d.npz --method apbap --no-mirror --device cpu").code == 0
    batch, saved = gpushape.io.load("pictures"), np.load("d.npz")
    assert saved["ids"].tolist() == batch.ids
    expected = gpushape.pairwise(batch.contours, method="apbap", mirror=False)
    assert np.array_equal(saved["distances"], expected)


def test_neighbours_fix_the_reranking(run):
    batch, line = gpushape.io.load("pictures"), "pictures --method fast --rerank lcdp"
    plain = gpushape.pairwise(batch.contours, method="fast")
    assert run(f"distances {line} --neighbours 3 --out d.npz").code == 0
    assert np.allclose(np.load("d.npz")["distances"], gpushape.lcdp(plain, 3))
    Path("mixed.csv").write_text("".join(f"{id},k{n % 4}\n" for n, id in enumerate(batch.ids)))
    line = f"evaluate {line} --labels mixed.csv --format jsonl --neighbours"
    assert run(line, "1").rows != run(line, "6").rows


def test_a_fitted_model_serves_evaluate_and_index(run):
    said = run("fit pictures --out my.model").out
    assert "3 classes" in said
    assert said.count("no gain was shown") == 3  # the default already tells these classes apart
    kept = gpushape.Model.load("my.model")
    assert kept == gpushape.Model.default()
    replace(kept, scales=kept.scales[:3], deviations=kept.deviations[:3]).save("my.model")
    [row] = run(
        "evaluate pictures --method fast --model my.model --html e.html --format jsonl"
    ).rows
    assert (row["shapes"], row["classes"], row["recognition"]) == (18, 3, 100)
    assert "Recognition" in Path("e.html").read_text()
    run("index pictures --out ix --model my.model")
    with gpushape.ShapeIndex("ix") as index:
        assert index.model == gpushape.Model.load("my.model") != gpushape.Model.default()
    gpushape.Model.default().save("default.model")
    assert "another model" in run("index pictures --out ix --model default.model").err


def test_compare_and_inspect_draw_pictures(run):
    Image.open("pictures/a-0.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("flip.png")
    [row] = run("compare pictures/a-0.png flip.png --format jsonl").rows
    assert (row["mirrored"], row["scale"]) == (True, pytest.approx(1, abs=0.02))
    assert "polarity" in run("inspect flip.png").out
    for name in ("compare", "inspect"):
        with Image.open(f"gpushape-{name}.png") as picture:
            assert picture.width > 300


def test_the_demo_finds_its_copies_and_can_be_rerun(run):
    first, second = (run("demo --format jsonl").rows for _ in range(2))
    best = [(row["query"], f"like-{row['id']}") for row in first if row["rank"] == 1]
    assert len(best) == 3
    assert all(query == match for query, match in best)
    assert first == second
    assert "<svg" in Path("gpushape-demo/search.html").read_text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("index missing --out new", "missing"),
        ("index pictures --out pictures", "other files"),
        ("index pictures --out new --device cuda:99", "cuda:99"),
        ("index pictures --out new --model pictures/a-0.png", "model"),
        ("search new pictures", "no index"),
        ("search ix", "QUERY"),
        ("search ix --id nobody", "nobody"),
        ("search ix pictures --where colour=red", "colour"),
        ("search ix pictures --html new/page.html", "missing"),
        ("search ix --html pictures/a-0.png pictures/a-1.png", ".html"),
        ("remove ix a-0.png nobody", "nobody"),
        ("export ix --out new", ".npz"),
        ("compare pictures pictures/a-0.png", "18 shapes"),
        ("inspect pictures/a-0.png --out pictures/a-0.png", "inputs"),
        ("evaluate pictures --labels folders", "class folder"),
        ("evaluate pictures --neighbours 3", "--rerank lcdp"),
        ("demo --out pictures", "other files"),
        ("inspect pictures --out pictures/a-0.png", "inputs"),
        ("distances . --out data/stack.npz", "inputs"),
        ("export ix --out data/stack.npz", "inputs"),
        ("fit pictures --out pictures/a-0.png", "inputs"),
        ("fit pictures --out data/stack.npz", "not a model"),
        ("fit pictures --out ix/catalogue.sqlite", "inside the index"),
        ("search ix pictures --html ix/page.html", "inside the index"),
        ("index pictures --out ix/new", "inside the index"),
        ("remove ix --where area!=big", "numbers"),
        ("remove ix --dry-run nobody", "nobody"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(indexed, line, cause):
    Path("data").mkdir()
    np.savez("data/stack.npz", gpushape.generate(2))
    indexed("index data --out ix")
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*.*")}
    done = indexed(line)
    [message] = done.err.splitlines()
    assert (done.code, done.out) == (1, "")
    assert message.startswith("error: ")
    assert cause in message
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*.*")} == before
    assert not Path("new").exists()


def test_a_terminal_gets_a_progress_bar_on_stderr(run, monkeypatch):
    screen, terminal = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with (
        os.fdopen(screen, "rb", 0) as shown,
        os.fdopen(terminal, "w") as stderr,
        monkeypatch.context() as m,
    ):
        m.setattr(sys, "stderr", stderr)
        done = run("index pictures --out ix")
        assert b"Indexing" in shown.read(1 << 16)
    assert done.out.startswith("18 added")
