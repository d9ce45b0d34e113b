import json
import os
import shutil
from dataclasses import asdict

import numpy as np
import pytest
import torch
from index_support import masks, outlines, picture_folder, save

from gpushape.errors import InputError
from gpushape.index import ShapeIndex
from gpushape.index.writing import ingest
from gpushape.index.writing.rows import Rows
from gpushape.io import ReadOptions, discover, load
from gpushape.io.pictures import png
from gpushape.methods import Model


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
    read, decoded = [], png.decoded
    monkeypatch.setattr(png, "decoded", lambda file: read.append(file.name) or decoded(file))
    assert counts(index.add(folder)) == (1, 1, 4, 0)
    assert counts(index.add(folder / ".." / "pictures")) == (0, 0, 6, 0)
    assert {os.path.relpath(name, folder) for name in read} == {
        "0001.png",
        "0002.png",
        "sub/new.png",
    }
    assert index.search(masks(1, seed=1), 1, "fast")[0][0][:2] == ("0001.png", 0)


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("seed", [0, 1])
def test_sources_with_equal_names_stand_side_by_side(index, folder, tmp_path, together, seed):
    other = picture_folder(tmp_path / "other", 5, seed)
    if not together:
        index.add(folder)
    assert index.add([folder, other] if together else other).prefixed == 5
    assert index.ids() == [f"{prefix}{n:04}.png" for prefix in ("", "other/") for n in range(5)]
    index.remove(index.ids()[:5])
    save(masks(1, seed=2)[0], other / "0001.png")
    assert counts(index.add(other.rename(tmp_path / "renamed"))) == (0, 1, 4, 0)


def test_one_source_given_twice_is_no_clash(index, folder):
    assert index.add([folder, folder, folder / "0001.png"]).added == len(index) == 5


def test_a_moved_folder_is_recognised_but_a_stranger_is_not(index, folder, tmp_path):
    index.add(folder)
    moved = folder.rename(tmp_path / "moved")
    assert counts(index.add(moved)) == (0, 0, 5, 0)
    stranger = picture_folder(tmp_path / "stranger", 5, seed=1)
    shutil.copy(moved / "0000.png", stranger)
    shutil.rmtree(moved)
    assert counts(index.add(stranger)) == (4, 0, 1, 0)


def test_a_file_never_inherits_the_shapes_of_a_deleted_namesake(index, tmp_path):
    shapes = (outlines(3) * 100).tolist()
    for name, held in (("train", shapes[:2]), ("val", [None, None, shapes[2]])):
        (tmp_path / name).mkdir()
        write_features(tmp_path / name / "a.json", held)
    index.add(tmp_path / "train" / "a.json")
    shutil.rmtree(tmp_path / "train")
    for _ in range(2):
        index.add(tmp_path / "val" / "a.json")
        (tmp_path / "val" / "a.json").touch()
    assert index.ids() == ["a.json#0", "a.json#1", "val/a.json#2"]


@pytest.mark.parametrize("archive", [False, True])
def test_a_moved_source_keeps_its_edited_file(index, folder, tmp_path, archive):
    def source(folder):
        return shutil.make_archive(folder, "zip", folder) if archive else folder

    index.add(source(folder))
    (tmp_path / "pictures.zip").unlink(missing_ok=True)
    moved = folder.rename(tmp_path / "moved")
    save(masks(1, seed=1)[0], moved / "0000.png")
    assert counts(index.add(source(moved))) == (0, 1, 4, 0)


def test_a_moved_folder_read_with_other_options_keeps_one_reading(index, folder, tmp_path):
    index.add(folder)
    moved = folder.rename(tmp_path / "moved")
    assert counts(index.add_files(moved, ReadOptions(objects="each"))) == (5, 0, 0, 5)


def test_a_stack_that_shrinks_or_empties_loses_those_rows(index, tmp_path):
    stack = np.zeros((3000, 32, 32), bool)
    stack[:, 4:20, 4:9] = True
    np.save(tmp_path / "a.npy", stack)
    index.add(tmp_path / "a.npy")
    stack[1024:2048] = False
    np.save(tmp_path / "a.npy", stack)
    assert counts(index.add(tmp_path / "a.npy")) == (0, 0, 1976, 1024)
    np.save(tmp_path / "a.npy", stack[:1000])
    assert counts(index.add(tmp_path / "a.npy")) == (0, 0, 1000, 976)


def test_a_replaced_shape_outlives_its_files_changes(index, folder):
    index.add(folder)
    index.replace(masks(1, seed=1), "0001.png")
    mine = index.outlines("0001.png")
    (folder / "0001.png").touch()
    assert [skip.id for skip in index.add(folder).skipped] == ["0001.png"]
    assert torch.equal(index.outlines("0001.png"), mine)
    index.remove("0001.png")
    assert counts(index.add(folder)) == (1, 0, 4, 0)


def test_an_edit_that_keeps_size_and_time_is_noticed(tmp_path):
    file, index = tmp_path / "a.npy", ShapeIndex()
    for seed in range(4):
        np.save(file, outlines(1, seed))
        os.utime(file, (1, 1))
        assert index.add(file).unchanged == 0


def test_globs_and_batches_can_be_added_and_searched_with(index, folder):
    assert index.add(folder.glob("000[01].png")).added == 2
    assert index.add(folder.glob("*.gif")).added == 0
    assert counts(index.add(load(folder))) == (3, 0, 2, 0)
    assert index.search(folder.glob("0003*"), 1).ids == [["0003.png"]]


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
    assert (
        index.add_files(tmp_path / "two.png", ReadOptions(objects="largest")).several_objects == 1
    )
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


@pytest.mark.parametrize("way", ["cpu", "cuda"])
def test_rows_are_the_same_wherever_they_are_encoded(tmp_path, monkeypatch, way):
    """For the CPU the workers encode, and for a GPU their parent does, in larger batches."""
    folder = picture_folder(tmp_path / "pictures", 40)
    (folder / "0007.png").write_bytes(b"damaged")
    model, batch, encoded = Model.default(), load(folder), Rows.encoded
    expected = Rows.of(batch.contours, batch.ids, [None] * 39).encoded(model)
    if not torch.cuda.is_available():
        monkeypatch.setattr(Rows, "encoded", lambda rows, model, device: encoded(rows, model))
    monkeypatch.setattr("gpushape.io.streaming._LONG_CHUNK", 4)
    monkeypatch.setitem(ingest._BATCH_ROWS, "cuda", 16)

    encoder = ingest.Encoder(model, ReadOptions(), workers=2)
    parts = [*encoder.encode(discover(folder), torch.device(way))]
    receipts, rows, summary = ingest.Part.cat(parts)
    assert len(parts) == {"cpu": 10, "cuda": 3}[way]
    assert (len(receipts), rows.ids, summary.skipped) == (40, batch.ids, batch.skipped)
    torch.testing.assert_close(asdict(rows.shapes), asdict(expected.shapes))
