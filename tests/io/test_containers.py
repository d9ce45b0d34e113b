"""Zip and tar archives, WebDataset shards and gzipped text."""

import gc
import gzip
import json
import shutil
import sys
import tarfile
import tempfile
import zipfile
from dataclasses import replace
from io import BytesIO, StringIO

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import F, blob, draw, grey, letter, reasons, rows, save, write
from torch.utils.data import DataLoader

from gpushape import ShapeIndex, io
from gpushape.errors import InputError
from gpushape.io.containers import copies, gzipped, tar_headers, tars
from gpushape.io.parsing import json_stream

PACKINGS = ["zip", "tar", "gztar", "bztar", "xztar"]


def encoded(seed, format="PNG"):
    grey(draw(blob(seed=seed), (100, 80))).save(buffer := BytesIO(), format)
    return buffer.getvalue()


def shard(path, members):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, content in members.items():
            content = json.dumps(content) if isinstance(content, dict | list) else content
            content = content.encode() if isinstance(content, str) else content
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, BytesIO(content))
    return path


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "set"
    for name in ("b/érable 葉.png", "a.tif", "images/1.jpg", ".hidden/c.png", f"{'long' * 40}.gif"):
        save(grey(letter()), root / name)
    write(root / "labels/1.txt", "0 0.1 0.1 0.9 0.1 0.5 0.8\n")
    write(root / "a.txt", rows(F))
    (root / "b/c.csv.gz").write_bytes(gzip.compress(rows(blob()).encode()))
    (root / "b/same.tif").hardlink_to(root / "a.tif")
    np.save(root / "stack.npy", np.stack([letter()] * 2))
    np.savez(root / "pair.npz", np.stack([letter()] * 2))
    return root


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("packing", PACKINGS)
def test_an_archive_reads_like_its_folder(folder, packing):
    plain, packed = io.load(folder), io.load(shutil.make_archive(folder, packing, folder))
    assert len(plain) == 11
    assert (packed.ids, packed.metadata, packed.skipped) == (
        plain.ids,
        plain.metadata,
        plain.skipped,
    )
    assert torch.equal(packed.contours.points, plain.contours.points)


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar"])
def test_an_index_follows_an_archives_edits_and_moves(folder, tmp_path, packing):
    def counts(source):
        summary = index.add(source)
        return summary.added, summary.replaced, summary.unchanged

    index, path = ShapeIndex(), shutil.make_archive(folder, packing, folder)
    assert [counts(path), counts(path)] == [(11, 0, 0), (0, 0, 11)]
    write(folder / "a.txt", rows(F[:, ::-1]))  # of the same size
    write(folder / "new.csv", rows(F))
    assert counts(shutil.make_archive(folder, packing, folder)) == (1, 1, 10)
    assert counts(shutil.move(path, folder / "b")) == (0, 0, 12)


@pytest.mark.parametrize(
    ("encoding", "name"), [("utf-8", "érable/葉.png"), ("cp437", "érable.png")]
)
def test_zip_names_without_the_flag_for_utf8(tmp_path, encoding, name):
    stand_in = b"x" * len(name.encode(encoding))
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr(stand_in.decode(), encoded(0))
    path.write_bytes(path.read_bytes().replace(stand_in, name.encode(encoding)))
    assert io.load(path).ids == [name]


def test_a_samples_sidecars_are_its_metadata(tmp_path):
    polygon = {"annotations": [{"id": 7, "segmentation": [F.ravel().tolist()]}]}
    members = {
        "x/1.cls": "3\n",
        "x/1.png": encoded(1),
        "x/1.json": {"site": "é", "size": [1, 2]},
        "x/1.txt": "Leaf 2 of 14, 30 mm",
        "x/10.png": encoded(2),
        "x/2.jpg": encoded(3, "JPEG"),
        "x/2.mask.png": encoded(3),
        "x/2.cls": "oak",
        "x/3.jpg": encoded(4, "JPEG"),
        "x/3.json": polygon,
        "x/4.png": encoded(5),
        "x/4.json": "{broken",
    }
    batch = io.load(shard(tmp_path / "a.tar", members))
    assert dict(zip(batch.ids, batch.metadata, strict=True)) == {
        "x/1.png": {"cls": 3, "site": "é", "size": [1, 2], "txt": "Leaf 2 of 14, 30 mm"},
        "x/10.png": {},
        "x/2.mask.png": {"cls": "oak"},
        "x/3.json#7": {},
        "x/4.png": {},
    }
    assert [skip.id for skip in batch.skipped] == ["x/2.jpg", "x/3.jpg", "x/4.json"]
    assert not batch.passed_over


def test_names_with_several_dots_keep_their_own_sidecars(tmp_path):
    stems = ["Q.alba", "Q.robur", "leaf.1", "leaf.1.5", "v1.0/a"]
    members = {f"{stem}.png": encoded(0) for stem in stems} | {
        f"{s}.json": {"of": s} for s in stems
    }
    batch = io.load(
        shard(tmp_path / "a.tar", members | {"leaf.1.caption.txt": "a", "leaf.2.cls": "1"})
    )
    expected = {f"{stem}.png": {"of": stem} for stem in stems}
    expected["leaf.1.png"]["caption.txt"] = "a"
    assert dict(zip(batch.ids, batch.metadata, strict=True)) == expected


def test_a_sidecar_may_give_the_id(tmp_path):
    members = {"1.png": encoded(1), "1.json": {"uid": "x"}, "2.png": encoded(2), "2.cls": "1"}
    batch = io.load(shard(tmp_path / "a.tar", members), io.ReadOptions(id_field="uid"))
    assert (
        batch.ids == ["1.png#x"] and "--id-field uid gives no ids" in dict(batch.skipped)["2.png"]
    )


def test_an_edited_sidecar_reaches_the_index(tmp_path):
    index = ShapeIndex()
    for number in "12":
        index.add(shard(tmp_path / "a.tar", {"1.png": encoded(1), "1.cls": number}))
        assert index.ids({"cls": int(number)}) == index.ids() == ["1.png"]


@pytest.mark.parametrize("fault", ["cut in a file", "cut between files", "bad header"])
def test_a_damaged_tar_says_so_and_gives_what_is_whole(tmp_path, fault):
    path = shard(tmp_path / "a.tar", {f"{n}.png": encoded(n) for n in range(4)})
    with tarfile.open(path) as archive:
        content, at = path.read_bytes(), archive.getmember("2.png").offset
    tails = {"cut in a file": content[at : at + 600], "bad header": b"?" + content[at + 1 :]}
    path.write_bytes(content[:at] + tails.get(fault, b""))
    batch = io.load(path)
    assert batch.ids == ["0.png", "1.png"]
    assert batch.skipped == [("a.tar", "it is cut off or damaged after 2 files")]


def test_links_in_a_tar_lead_only_to_its_own_files(tmp_path):
    outside = save(grey(letter()), tmp_path / "outside.png")
    path = shard(tmp_path / "a.tar", {"a.png": encoded(0)})
    with tarfile.open(path, "a") as archive:
        for name, target in (("b/in.png", "../a.png"), ("out.png", str(outside))):
            (info := tarfile.TarInfo(name)).type, info.linkname = tarfile.SYMTYPE, target
            archive.addfile(info)
    assert io.load(path).ids == ["a.png", "b/in.png"]


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_compressed_shards_are_unpacked_once_and_leave_nothing(tmp_path, scratch, monkeypatch):
    (shards := tmp_path / "shards").mkdir()
    picture, log, make_copy = encoded(0), tmp_path / "log", tars.Tar.make_copy
    for number in range(6):
        shard(shards / f"{number}.tar.gz", {f"{n:02}.png": picture for n in reversed(range(60))})

    def noted(path):
        with log.open("a") as file:
            file.write(".")
        return make_copy(path)

    monkeypatch.setattr(tars.Tar, "make_copy", staticmethod(noted))
    batch = io.load(shards, workers=2)
    assert (len(batch), log.read_text()) == (360, "." * 6)
    loader = DataLoader(io.ShapeDataset(shards), 100, num_workers=2, collate_fn=io.collate)
    assert sorted(id for part in loader for id in part.ids) == batch.ids
    assert log.read_text() == "." * 12
    gc.collect()
    assert len([*scratch.glob("gpushape-*")]) <= 2  # those that this process still has open


def test_an_entry_outlives_its_archives_copy(tmp_path):
    [entry] = io.discover(shard(tmp_path / "a.tar.gz", {"a.png": encoded(0)}))
    other = shard(tmp_path / "other.tar", {"b.png": encoded(1)})
    for path in (tmp_path / "elsewhere.tar", other):
        assert next(io.read(entry._replace(copy=replace(entry.copy, path=str(path))))).is_mask


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the copy needs a name")
def test_a_copy_has_no_name_that_a_kill_could_leave_behind(tmp_path, scratch):
    [entry] = io.discover(shard(tmp_path / "a.tar.gz", {"a.png": encoded(0)}))
    assert entry.copy.exists()
    assert not [*scratch.iterdir()]


def test_what_unpacks_to_too_much_is_refused(tmp_path, scratch, monkeypatch):
    monkeypatch.setattr(gzipped, "MAX_MEMBER_BYTES", 1 << 20)
    monkeypatch.setattr(copies, "MAX_ARCHIVE_BYTES", 1 << 20)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(bytes(3 << 20)))
    shard(tmp_path / "b.tar.gz", {"a.png": bytes(3 << 20)})
    assert ["over the limit" in reason for reason in reasons(tmp_path).values()] == [True] * 2
    gc.collect()
    assert not [*scratch.iterdir()]


@pytest.mark.parametrize("honest", [True, False])
def test_gzipped_text_is_held_to_its_limit_whatever_size_it_states(tmp_path, monkeypatch, honest):
    monkeypatch.setattr("gpushape.io.parsing.tables.MAX_TEXT_BYTES", 1000)
    last = b"" if honest else gzip.compress(b"\n")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 1000) + last)
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b""))
    found = reasons(tmp_path)
    assert "over the limit of 1,000" in found["a.csv.gz"]
    assert found["b.csv.gz"] == "the file is empty"


def test_gzipped_rows_with_a_wrong_checksum_give_no_shape(tmp_path):
    content = gzip.compress(b"POLYGON ((0 0, 900 0, 0 900, 0 0))\n" * 40_000)
    (tmp_path / "a.wkt.gz").write_bytes(content[:-8] + bytes(4) + content[-4:])
    batch = io.load(tmp_path)
    assert (batch.ids, len(batch.skipped)) == ([], 1)


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_tar_is_listed_as_tarfile_lists_it(tmp_path, format):
    names = ["a", "é.png", "b" * 99, "c" * 100, "d" * 60 + "/" + "e" * 70, "folder", "link", "z"]
    with tarfile.open(tmp_path / "a.tar", "w", format=format) as archive:
        for number, name in enumerate(names * 3):
            info = tarfile.TarInfo(name)
            info.type = {"folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}.get(name, info.type)
            info.size, info.mtime = number * 128 * info.isfile(), number / 2
            archive.addfile(info, BytesIO(bytes(info.size)))
    with tarfile.open(tmp_path / "a.tar") as ours, tarfile.open(tmp_path / "a.tar") as theirs:
        expected = [(m.name, m.offset_data, m.size) for m in theirs if m.isfile()]
        assert [h[:3] for h in tar_headers.headers(ours) if h.size is not None] == expected


def test_gzipped_text_in_several_streams_or_cut_off(tmp_path):
    halves = [gzip.compress(rows(half).encode()) for half in np.split(F, 2)]
    (tmp_path / "a.CSV.GZ").write_bytes(b"".join(halves))
    (tmp_path / "b.csv.gz").write_bytes(b"".join(halves)[:-12])
    batch = io.load(tmp_path)
    assert (batch.ids, batch.contours.area.tolist()) == (["a.CSV.GZ"], [1272])
    assert "ended before" in batch.skipped[0].reason


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=12,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(VALUES), VALUES, st.integers(1, 80), st.sampled_from([None, 1]), st.data())
def test_streamed_json_equals_parsed_json_and_knows_when_it_is_cut(
    listed, other, block, indent, data
):
    text = json.dumps({"before": other, "wanted": listed, "after": other}, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_BLOCK", block)
        values = [record.value for record in json_stream.json_records(StringIO(text), ["wanted"])]
        assert values == [*listed, {"before": other, "wanted": [], "after": other}]
        cut = text[: data.draw(st.integers(1, len(text) - 1))]
        with pytest.raises(InputError, match=rf"not valid JSON.* line {cut.count(chr(10)) + 1}$"):
            list(json_stream.json_records(StringIO(cut), ["wanted"]))
