import pytest
from PIL import Image

import gpushape


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An index of some masks, of which number 2 is also saved cut by its frame."""
    monkeypatch.chdir(tmp_path)
    masks = gpushape.rasterize(gpushape.generate(6, seed=5) * 100 + 120, (240, 240))
    Image.fromarray(masks[2, :130].numpy()).save("cut.png")
    with gpushape.ShapeIndex("index") as index:
        index.add([*masks, masks[2, :130]], [*"abcdef", "stored cut"])
    return tmp_path


@pytest.mark.parametrize("piece", ["cut.png", "stored cut"])
def test_search_and_compare_give_the_same_pose(run, folder, piece):
    line = "search index --partial --foreground light --where touches_border=false"
    best = run(f"{line} --format jsonl --html page.html", piece).rows[0]
    assert best["id"] == "c"
    assert best["share"] > 0.95
    assert f">{best['share']:.0%}<" in (folder / "page.html").read_text()

    [row] = run(
        "compare --foreground light --index index --partial --format jsonl", piece, "c"
    ).rows
    assert list(row) == ["distance", "share", "mirrored", "rotation", "scale", "x", "y"]
    assert row == pytest.approx({name: best[name] for name in row}, abs=1e-2)
    assert (folder / "gpushape-compare.png").stat().st_size
