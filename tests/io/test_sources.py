import gzip
import os
import pickle
import subprocess
import sys
import textwrap
import zipfile
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from samples import blob, draw, findings, grey, letter, reasons, rows, save, write

from gpushape import ShapeIndex, io
from gpushape.errors import GpushapeError, InputError
from gpushape.io import pool

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "shapes"
    for name in ("b/feuille d'érable.PNG", "a.png", "b/c/d.gif", ".cache/e.png"):
        save(grey(letter()), root / name)
    for name in (".DS_Store", "Thumbs.db", "b/._x.png", "README", "README.txt", "notes.md"):
        write(root / name, "not a shape")
    write(root / "outline.csv", rows(blob()))
    return root


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    root = tmp_path_factory.mktemp("many")
    for number in range(300):
        save(grey(draw(blob(seed=number), (100, 80))), root / f"{number:03}.png")
    (root / "150.png").write_bytes(b"broken")
    return root


def zipped(folder, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.rglob("*"), reverse=True):
            archive.write(file, file.relative_to(folder))
        archive.writestr("__MACOSX/a.png", "junk")
    return path


def test_a_folder_is_read_as_a_person_would_expect(folder):
    batch = io.load(folder)
    assert batch.ids == ["a.png", "b/c/d.gif", "b/feuille d'érable.PNG", "outline.csv"]
    assert [receipt.entry.name for receipt in batch.receipts] == batch.ids
    assert batch.contours.points.dtype == torch.float64
    assert not batch.skipped


def test_an_archive_reads_like_its_folder(folder, tmp_path):
    plain, packed = io.load(folder), io.load(zipped(folder, tmp_path / "a.zip"))
    assert packed.ids == plain.ids
    assert torch.allclose(packed.contours.points, plain.contours.points)
    assert io.load(tmp_path).ids[0] == "a.zip/a.png"


def test_a_damaged_member_costs_only_itself(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("bad.csv", "# marker\n" + rows(blob()))
        archive.writestr("good.csv", rows(blob()))
        archive.writestr("inner.zip", "PK")
    path = tmp_path / "a.zip"
    path.write_bytes(path.read_bytes().replace(b"marker", b"MARKER"))
    assert io.load(path).ids == ["good.csv"]
    assert "CRC" in reasons(path)["bad.csv"]
    assert "inside an archive" in reasons(path)["inner.zip"]


def test_a_file_given_by_name_is_read_whatever_its_suffix(tmp_path):
    assert io.load(save(grey(letter()), tmp_path / "scan.1", format="PNG")).ids == ["scan.1"]


def test_shape_formats_without_a_reader_are_mentioned(tmp_path):
    write(tmp_path / "a.dxf", "0 SECTION")
    assert reasons(tmp_path) == {"a.dxf": ".dxf files are not supported"}


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("a.xlsx", "that end in .xlsx"),
        ("a.png.gz", "that end in .png.gz"),
        ("a", "without a suffix"),
    ],
)
def test_an_unknown_format_is_named_as_such(tmp_path, name, kind):
    (tmp_path / name).write_bytes(gzip.compress(b"something"))
    reason = f"its format is unknown: there is no reader for files {kind}"
    assert reasons(tmp_path / name) == {name: reason}


def test_files_that_are_passed_over_are_counted_by_suffix(folder, tmp_path):
    for name in ("c.XLSX", "b/d.xlsx", "e.dbf"):
        write(folder / name, "not a shape")
    for source in (folder, zipped(folder, tmp_path / "a.zip")):
        list(io.discover(source, passed_over=(counts := Counter())))
        assert counts == {".xlsx": 2, ".md": 1, ".db": 1, "": 1}
        assert ShapeIndex().add(source).passed_over == counts


def test_a_missing_source_and_a_wrong_option_are_errors(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        io.discover([tmp_path, tmp_path / "absent"])
    with pytest.raises(InputError, match="largest, each, labels"):
        io.ReadOptions(objects="all")


def test_an_empty_folder_gives_an_empty_batch(tmp_path):
    assert io.load(tmp_path).contours.points.shape == (0, 200, 2)


@linux_only
def test_odd_directory_entries(tmp_path):
    save(grey(letter()), tmp_path / os.fsdecode(b"caf\xe9.png"))
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.png").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.png")
    assert [found.id for found in findings(tmp_path)] == ["caf\\xe9.png", "gone.png"]


def test_stamps_follow_content_and_options(tmp_path):
    def stamp(**options):
        return next(io.discover(tmp_path, io.ReadOptions(**options))).stamp

    write(tmp_path / "a.csv", rows(blob()))
    first = stamp()
    assert stamp() == first != stamp(y_axis="up")
    write(tmp_path / "a.csv", rows(blob(count=50)))
    assert stamp() != first


@pytest.mark.parametrize("archive", [False, True])
def test_workers_give_what_one_process_gives(many, tmp_path, archive):
    source = zipped(many, tmp_path / "a.zip") if archive else many
    alone = io.load(source, workers=0)
    batches = list(io.stream(io.discover(source), workers=2, batch=50))
    together = io.Batch.cat(batches)
    assert len(batches) > 3
    assert (together.ids, together.receipts) == (alone.ids, alone.receipts)
    assert torch.allclose(together.contours.points, alone.contours.points)
    assert [skip.id for skip in together.skipped] == ["150.png"]
    assert len(together.receipts) == 300


@pytest.mark.parametrize("platform", [sys.platform, "darwin"])
def test_small_and_large_results_return_in_order_from_forks_and_threads(
    tmp_path, monkeypatch, platform
):
    for number in range(60):
        outline = blob(seed=number)
        np.save(tmp_path / f"{number:02}.npy", np.stack([outline] * (400 if number == 30 else 1)))
    alone = io.load(tmp_path, workers=0)
    monkeypatch.setattr(pool, "sys", SimpleNamespace(platform=platform))
    together = io.Batch.cat(list(io.stream(io.discover(tmp_path), workers=2, batch=1)))
    assert together.ids == alone.ids
    assert torch.allclose(together.contours.points, alone.contours.points)


def test_entries_are_drawn_lazily(many):
    entries = io.discover(many)
    next(io.stream(entries, workers=2, batch=2))
    assert len(list(entries)) > 200


def test_a_small_job_starts_no_process(folder, monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    assert len(io.load(folder, workers=16)) == 4


def test_a_batch_survives_pickling(folder):
    batch = io.load(folder)
    assert torch.equal(pickle.loads(pickle.dumps(batch)).contours.area, batch.contours.area)


@linux_only
def test_a_dead_worker_is_an_error_not_a_hang(many, monkeypatch):
    monkeypatch.setattr(pool, "_start", lambda function: os._exit(1))
    with pytest.raises(GpushapeError, match="reading process died"):
        io.load(many, workers=2)


def run_script(tmp_path, code, *arguments):
    script = write(tmp_path / "script.py", textwrap.dedent(code))
    command = [sys.executable, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@linux_only
def test_an_unguarded_script_runs_once_and_its_workers_die_with_it(many, tmp_path):
    code = """
        import os, sys, torch
        from gpushape import io

        device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.ones(1 << 20, device=device).sum()
        print(len(io.load(sys.argv[1], workers=2)), flush=True)
        batches = io.stream(io.discover(sys.argv[1]), workers=2, batch=8)
        next(batches)
        os.kill(os.getpid(), 9)
    """
    done = run_script(tmp_path, code, many)  # returns once no process holds the pipes
    assert (done.stdout, done.stderr, done.returncode) == ("299\n", "", -9)


@linux_only
def test_limits_refuse_and_a_huge_scan_is_read_under_a_memory_cap(many, tmp_path):
    root = tmp_path / "inputs"
    scan = np.zeros((8000, 8000), bool)
    scan[1000:7000, 2000:5000] = True
    save(Image.fromarray(scan), root / "150-scan.png", compress_level=1)
    with (root / "long.csv").open("wb") as file:
        file.truncate(1 << 30)
    np.save(root / "vertices.npy", np.zeros((1_000_001, 2), np.uint8))
    np.lib.format.open_memmap(root / "wide.npy", "w+", bool, (13_000, 13_000))
    write(root / "runs.json", [{"segmentation": {"size": [10**5, 10**5], "counts": [10**10]}}])
    write(root / "rings.json", [{"segmentation": [[0, 0, 1e9, 0, 1e9, 1e9]] * 2}])
    for name, member, size in (("a.zip", "a.png", 5), ("b.zip", "a.png", 300), ("c.npz", "a", 5)):
        with zipfile.ZipFile(root / name, "w") as archive:
            archive.writestr(member, "x")
            archive.getinfo(member).file_size = size << 30
    code = """
        import resource, sys
        from pathlib import Path
        from gpushape import io

        io.load(sys.argv[1], workers=0)
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
        batch = io.load([sys.argv[1], sys.argv[2], sys.argv[1]], workers=0)
        print(len(batch), *(s.id for s in batch.skipped if "over the limit" in s.reason))
    """
    done = run_script(tmp_path, code, many, root)
    refused = "a.zip/a.png b.zip c.npz long.csv rings.json#0 runs.json#0 vertices.npy wide.npy"
    assert sorted(done.stdout.split()) == ["599", *refused.split()], done.stderr
