"""Builds and searches under the real torchrun, with gloo on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from index_support import outlines, picture_folder

from gpushape.index import ShapeIndex
from gpushape.index.writing import writer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def torchrun(ranks, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    return subprocess.run(
        [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", *map(str, arguments)],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )


def assert_equals_one_process(path, folder):
    alone = ShapeIndex(device="cpu")
    alone.add(folder)
    with ShapeIndex(path, "cpu") as index:
        assert index.verify() == len(alone)
        ids = alone.ids()
        assert index.ids() == ids
        torch.testing.assert_close(index.outlines(ids), alone.outlines(ids), atol=1e-9, rtol=0)
        assert (
            index.search(folder, method="fast").rows() == alone.search(folder, method="fast").rows()
        )


def test_five_items_on_two_ranks_are_five_rows(tmp_path):
    folder = picture_folder(tmp_path / "pictures", 5)
    done = torchrun(2, "-m", "gpushape", "index", folder, "--out", tmp_path / "index")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("5 added") == 1
    assert_equals_one_process(tmp_path / "index", folder)


def test_a_killed_rank_loses_nothing_and_another_number_of_ranks_resumes(tmp_path):
    folder, path = picture_folder(tmp_path / "pictures", 300), tmp_path / "index"
    assert torchrun(2, Path(__file__).with_name("rank_script.py"), folder, path).returncode != 0
    with ShapeIndex(path, "cpu") as index:
        assert 10 <= (kept := index.verify()) <= 12
    done = torchrun(3, "-m", "gpushape", "index", folder, "--out", path)
    assert done.returncode == 0, done.stderr
    assert f"{300 - kept} added, {kept} unchanged" in done.stdout
    assert_equals_one_process(path, folder)


def test_a_search_by_shards_equals_one_process(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SMALL_ROWS", 1)
    folder = picture_folder(tmp_path / "queries", 3)
    with ShapeIndex(tmp_path / "index", "cpu") as index:
        for seed in (0, 1, 0):  # the copies make ties across shards
            index.add(outlines(8, seed))
        index.remove(9)
        expected = index.search(folder, 4, "sc", where="id!=1", shortlist=7).rows()
    settings = ["-k", 4, "--method=sc", "--where=id!=1", "--shortlist=7", "--format=jsonl"]
    done = torchrun(2, "-m", "gpushape", "search", tmp_path / "index", folder, *settings)
    assert done.returncode == 0, done.stderr
    assert list(map(json.loads, done.stdout.splitlines())) == expected
