import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import psutil
import pytest
import torch
from figures import face, with_holes
from index_support import assert_holds, masks, outlines

from gpushape import trace
from gpushape.errors import InputError, StorageError
from gpushape.index import ShapeIndex
from gpushape.index.storage.connections import file_uri
from gpushape.index.writing import writer


@pytest.fixture(params=["disk", "memory"])
def index(request, tmp_path):
    with ShapeIndex(tmp_path / "index" if request.param == "disk" else None) as opened:
        yield opened


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_random_changes_agree_with_a_dict(index, monkeypatch):
    monkeypatch.setattr(writer, "SEGMENT_ROWS", 8)
    monkeypatch.setattr(writer, "SMALL_ROWS", 4)
    rng, pool, expected = random.Random(0), outlines(60), {}
    names = [*range(15), *map(str, range(15))]
    for _ in range(40):
        action = rng.choice(["put", "put", "remove", "compact"])
        if action == "put":
            ids = rng.sample(names, rng.randint(1, 12))
            shapes = pool[rng.sample(range(60), len(ids))]
            index.replace(shapes, ids)
            expected.update(zip(ids, shapes, strict=True))
        elif action == "remove":
            for id_ in (ids := rng.sample(list(expected), len(expected) // 3)):
                del expected[id_]
            assert index.remove(ids) == len(ids)
        else:
            index.compact()
            assert index.info()["removed"] == 0
        assert_holds(index, expected)
        assert [name in index for name in names] == [name in expected for name in names]


def test_default_ids_follow_rows_and_are_not_reused(index):
    batch = masks(4)
    batch[1] = False
    summary = index.add(batch)
    assert (summary.ids, summary.added, [skip.id for skip in summary.skipped]) == (
        [0, 1, 2, 3],
        3,
        [1],
    )
    index.remove(3)
    assert index.add(masks(1, seed=1)).ids == [4]
    index.add(masks(1, seed=2), ids=torch.tensor([40]))
    assert index.add(masks(1, seed=3)).ids == [41]
    assert index.add(batch[:0]).added == 0
    assert index.ids() == [0, 2, 4, 40, 41]


def test_an_existing_id_is_skipped_if_unchanged_and_never_overwritten_by_add(index):
    shapes = outlines(4)
    index.add(shapes[:2], ["a", "b"])
    summary = index.add(shapes[1:3], ["b", "c"])
    assert (summary.added, summary.unchanged) == (1, 1)
    with pytest.raises(InputError, match=r"'a'.*replace"):
        index.add(shapes[2:], ["d", "a"])
    assert_holds(index, dict(zip("abc", shapes[:3], strict=True)))
    assert index.replace(shapes[3:], "a").replaced == 1
    assert_holds(index, {"a": shapes[3], "b": shapes[1], "c": shapes[2]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": ["a"]}, "1 ids for 2"),
        ({"ids": ["a", "a"]}, "twice"),
        ({"ids": [0.5, 1]}, "string or an integer"),
        ({"ids": [2**64, 1]}, "64 bits"),
        ({"ids": ["\ud800", "b"]}, "plain text"),
        ({"metadata": [{}]}, "metadata for 1"),
        ({"metadata": {"score": [1, 2, 3]}}, "3 values"),
        ({"metadata": [{"x": object()}, {}]}, "JSON"),
    ],
)
def test_bad_ids_and_metadata_add_nothing(arguments, message):
    index = ShapeIndex()
    with pytest.raises(InputError, match=message):
        index.add(outlines(2), **arguments)
    assert len(index) == 0


def test_a_shape_is_unchanged_in_any_batch_but_not_when_moved(index):
    batch = masks(21)
    index.add(batch)
    assert [index.add(batch[row], row).unchanged for row in range(21)] == [1] * 21
    assert index.replace(batch[0].roll(1, 0), 0).replaced == 1


def test_removing_an_unknown_id_removes_nothing(index):
    index.add(outlines(2))
    with pytest.raises(InputError, match="no id 7"):
        index.remove([0, 7])
    assert len(index) == 2


def test_metadata_takes_columns_tensors_and_nan(index):
    mask = torch.zeros(2, 20, 20, dtype=torch.bool)
    mask[0, :10, 2:12] = mask[1, 2:12, 2:12] = True
    mask[1, 5, 5] = False
    index.add(mask, metadata={"score": torch.tensor([0.5, torch.nan]), "file": Path("a.png")})
    first, second = index.metadata([0, 1])
    assert (first["score"], first["file"], first["area"]) == (0.5, "a.png", 100)
    assert (first["touches_border"], first["holes"]) == (True, 0)
    assert (second["score"], second["touches_border"], second["holes"]) == (None, False, 1)


def test_many_small_adds_leave_few_segments_and_handles(tmp_path):
    shapes = outlines(130)
    with ShapeIndex(tmp_path) as index:
        handles = []
        for shape in shapes:
            index.add(shape[None])
            index.search(ids=0, method="fast")
            handles.append(psutil.Process().num_fds())
        assert handles[-1] <= handles[5]
        assert len(list(tmp_path.glob("*.safetensors"))) == index.info()["segments"] <= 8
        assert_holds(index, dict(enumerate(shapes)))


def test_a_shape_takes_under_a_kilobyte_and_compact_frees_it(tmp_path):
    with ShapeIndex(tmp_path) as index:
        index.compact()
        empty = index.info()["bytes"]
        index.add(outlines(1000), [f"some/folder/picture-{n:06}.png" for n in range(1000)])
        index.compact()
        assert index.info()["bytes"] - empty < 1000 * 1000
        index.remove(index.ids()[100:])
        index.compact()
        assert index.info()["bytes"] - empty < 1000 * 100


@pytest.mark.parametrize("name", ["notes.txt", "catalogue.sqlite"])
def test_a_folder_of_other_things_is_refused_untouched(tmp_path, name):
    (tmp_path / name).write_text("Not an index. " * 20)
    before = contents(tmp_path)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(StorageError):
            ShapeIndex(path)
    assert contents(tmp_path) == before


def test_a_newer_format_is_refused_untouched(tmp_path):
    ShapeIndex(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as catalogue:
        catalogue.execute("PRAGMA user_version = 99")
    before = contents(tmp_path)
    with pytest.raises(StorageError, match="newer format"):
        ShapeIndex(tmp_path)
    assert contents(tmp_path) == before


@pytest.fixture
def stored(tmp_path):
    with ShapeIndex(tmp_path / "index") as index:
        index.add([*outlines(5), face()])
    return tmp_path / "index"


def test_a_flipped_bit_anywhere_in_a_segment_is_refused(stored):
    [segment] = stored.glob("*.safetensors")
    whole = segment.read_bytes()
    for place in range(0, len(whole), 47):
        segment.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        with ShapeIndex(stored) as index:
            for use in (index.verify, lambda: index.search(ids=range(6), method="fast")):
                with pytest.raises(StorageError, match="damaged"):
                    use()


@pytest.mark.parametrize("harm", ["truncate", "delete", "swap", "empty catalogue"])
def test_lost_files_are_refused_and_nothing_is_deleted(stored, tmp_path, harm):
    [segment] = stored.glob("*.safetensors")
    if harm == "truncate":
        segment.write_bytes(segment.read_bytes()[:-100])
    elif harm == "delete":
        segment.unlink()
    elif harm == "swap":
        with ShapeIndex(tmp_path / "other") as other:
            other.add(outlines(6, seed=1))
        shutil.copy(next((tmp_path / "other").glob("*.safetensors")), segment)
    else:
        (stored / "catalogue.sqlite").write_bytes(b"")
    with pytest.raises(StorageError, match="damaged"), ShapeIndex(stored) as index:
        index.search(outlines(1), method="fast")
    assert segment.exists() == (harm != "delete")


def test_verify_notices_a_catalogue_that_lost_a_row(stored):
    with closing(sqlite3.connect(stored / "catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("DELETE FROM items WHERE id = 2")
    with ShapeIndex(stored) as index, pytest.raises(StorageError, match="differs"):
        index.verify()


def test_a_mask_of_flags_is_not_a_list_of_ids(index):
    index.add(outlines(3))
    flags = torch.tensor([False, False, True])
    for ids in (flags, flags.numpy(), flags.tolist(), list(flags), True):
        with pytest.raises(InputError, match="not ids"):
            index.remove(ids)
    assert len(index) == 3


def test_info_passes_over_a_file_that_a_writer_deletes(stored, monkeypatch):
    with ShapeIndex(stored) as index:
        expected, listing = index.info(), Path.iterdir
        monkeypatch.setattr(Path, "iterdir", lambda path: [*listing(path), path / "gone"])
        assert index.info() == expected


def test_nothing_is_written_inside_an_index(stored, tmp_path):
    (tmp_path / "link").symlink_to(stored)
    with ShapeIndex(stored) as index:
        for write, name in [
            (index.model.save, "index/catalogue.sqlite"),
            (index.model.save, "link/catalogue.sqlite"),
            (index.export, "index/all.npz"),
            (ShapeIndex, "index/inner"),
        ]:
            with pytest.raises(InputError, match="inside the index"):
                write(tmp_path / name)
        assert index.verify() == 6


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\host\share\a b"), "file:////host/share/a%20b"),
        (PureWindowsPath(r"C:\a#1"), "file:///C:/a%231"),
        (PurePosixPath("/é?"), "file:///%C3%A9%3F"),
    ],
)
def test_a_catalogues_address_names_no_host(path, uri):
    assert file_uri(path) == uri


def test_all_rings_are_stored_and_exported(index, tmp_path):
    batch = with_holes(30)
    for rows in torch.arange(30).split(7):
        index.add(batch[rows], rows)
    index.remove(range(0, 30, 4))
    index.compact()
    ids = index.ids()
    expected = trace(batch[ids]).rings()
    assert max(map(len, expected)) > 2
    torch.testing.assert_close(index.rings(ids[::-1])[::-1], expected, atol=0.05, rtol=0)
    assert index.add(batch[ids], ids).unchanged == len(ids)

    index.export(tmp_path / "all.npz")
    index.export(tmp_path / "all.jsonl")
    arrays, others = np.load(tmp_path / "all.npz"), [rings[1:] for rings in index.rings(ids)]
    assert arrays["ring_counts"].tolist() == list(map(len, others))
    assert arrays["ring_sizes"].tolist() == [len(ring) for rings in others for ring in rings]
    assert np.array_equal(arrays["rings"], torch.cat([r for rings in others for r in rings]))
    lines = map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines())
    assert [row["rings"] for row in lines] == [[r.tolist() for r in rings] for rings in others]


def test_another_hole_makes_another_shape(index):
    plain = face()
    index.add(plain, "a")
    plain[50:56, 44:52] = False
    with pytest.raises(InputError, match="replace"):
        index.add(plain, "a")


def test_exports_hold_the_live_shapes(index, tmp_path):
    index.add(outlines(4), ["a", "=b", "ç", 7], [{"n": n} for n in range(4)])
    index.remove("a")
    assert index.export(tmp_path / "all.npz") == 3
    arrays = np.load(tmp_path / "all.npz")
    assert arrays["ids"].tolist() == ["=b", "ç", "7"]
    assert np.array_equal(arrays["outlines"], index.outlines(["=b", "ç", 7]))
    assert arrays["measures"]["area"][2] == index.metadata(7)[0]["area"]
    index.export(tmp_path / "some.jsonl", where="n>2")
    [row] = map(json.loads, (tmp_path / "some.jsonl").read_text().splitlines())
    assert (row["id"], row["metadata"]["n"], row["code"]) == (7, 3, arrays["codes"][2].tolist())
