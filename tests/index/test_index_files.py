import json
import os
import shutil

import pytest
import torch
from index_support import masks, outlines, picture_folder, save

from gpushape.errors import InputError
from gpushape.index import ShapeIndex, ingest
from gpushape.io import ReadOptions


@pytest.fixture
def index(tmp_path):
    with ShapeIndex(tmp_path / "index") as opened:
        yield opened


@pytest.fixture
def folder(tmp_path):
    return picture_folder(tmp_path / "pictures", 5)


def counts(summary):
    return summary.added, summary.replaced, summary.unchanged, summary.removed


def write_features(path, shapes):
    features = [
        {"type": "Feature", "id": n, "properties": {"n": n}, "geometry": geometry}
        for n, shape in enumerate(shapes)
        for geometry in [shape and {"type": "Polygon", "coordinates": [[*shape, shape[0]]]}]
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def test_a_folder_is_searched_with_a_path_and_needs_its_files_no_more(index, folder, tmp_path):
    assert index.add(folder).added == 5
    query = shutil.move(folder / "0003.png", tmp_path / "query.png")
    shutil.rmtree(folder)
    best = index.search(query).rows()[0]
    assert (best["query"], best["rank"], best["id"]) == ("query.png", 1, "0003.png")
    assert best["distance"] == 0


def test_a_rerun_reads_only_what_changed(index, folder, monkeypatch):
    index.add(folder)
    save(masks(1, seed=1)[0], folder / "0001.png")
    save(masks(1, seed=2)[0], folder / "sub" / "new.png")
    os.utime(folder / "0002.png", (1, 1))
    read, stream = [], ingest.stream

    def watched(entries, *arguments):
        return stream((read.append(entry.name) or entry for entry in entries), *arguments)

    monkeypatch.setattr(ingest, "stream", watched)
    assert counts(index.add(folder)) == (1, 1, 4, 0)
    assert counts(index.add(folder / ".." / "pictures")) == (0, 0, 6, 0)
    assert read == ["0001.png", "0002.png", "sub/new.png"]
    assert index.search(masks(1, seed=1), 1, "fast")[0][0][:2] == ("0001.png", 0)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("seed", [0, 1])
def test_two_sources_that_clash_are_an_error(index, folder, tmp_path, together, seed):
    other = picture_folder(tmp_path / "other", 5, seed)
    if not together:
        index.add(folder)
    before = index.outlines(index.ids())
    with pytest.raises(InputError, match=r"0000\.png.*pictures.*other"):
        index.add([folder, other] if together else other)
    assert torch.equal(index.outlines(index.ids()), before)


def test_one_source_given_twice_is_no_clash(index, folder):
    assert index.add([folder, folder, folder / "0001.png"]).added == len(index) == 5


def test_a_moved_folder_is_recognised_but_a_stranger_is_not(index, folder, tmp_path):
    index.add(folder)
    moved = folder.rename(tmp_path / "moved")
    assert counts(index.add(moved)) == (0, 0, 5, 0)
    shutil.rmtree(moved)
    with pytest.raises(InputError, match="moved"):
        index.add(picture_folder(tmp_path / "stranger", 5, seed=1))


def test_a_bad_file_is_named_each_time_and_costs_no_stored_shape(index, folder):
    index.add(folder)
    (folder / "0001.png").write_bytes((folder / "0001.png").read_bytes()[:80])
    for _ in range(2):
        assert [skip.id for skip in index.add(folder).skipped] == ["0001.png"]
    assert len(index) == 5
    with pytest.raises(InputError, match=r"0001\.png"):
        index.search(folder / "0001.png")


def test_a_file_of_many_shapes_stays_in_step(index, tmp_path):
    file, shapes = tmp_path / "map.geojson", (outlines(4) * 100).tolist()
    write_features(file, [*shapes[:3], None])
    for expected in [(3, 0, 0, 0), (0, 0, 3, 0)]:
        summary = index.add(file)
        assert (counts(summary), len(summary.skipped)) == (expected, 1)
    write_features(file, [shapes[0], shapes[3]])
    assert counts(index.add(file)) == (0, 1, 1, 1)
    index.remove("map.geojson#0")
    assert counts(index.add(file)) == (1, 0, 1, 0)
    assert index.ids({"n": 1}) == ["map.geojson#1"]


def test_other_options_replace_a_files_shapes(index, tmp_path):
    save(torch.nn.functional.pad(torch.hstack(list(masks(2))), [9] * 4), tmp_path / "two.png")
    assert index.add(tmp_path / "two.png").several_objects == 1
    assert counts(index.add_files(tmp_path / "two.png", ReadOptions(objects="each"))) == (
        2,
        0,
        0,
        1,
    )


def test_mpeg7_camels_find_camels(data):
    index = ShapeIndex()
    index.add([file for kind in ("camel", "rat", "bell") for file in data.glob(f"mpeg7/{kind}-*")])
    [ids] = index.search(data / "mpeg7" / "camel-7.gif").ids
    assert [name.split("-")[0] for name in ids] == ["camel"] * 10
