"""Looking after an index, in processes that never load torch."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from figures import with_holes

from gpushape import ShapeIndex
from gpushape.errors import StorageError
from gpushape.geometry import Shapes
from gpushape.index.storage.stored import Stored
from gpushape.index.upkeep import open_stored
from gpushape.methods import Model

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from gpushape.cli import main; main()"


@pytest.fixture
def stored(tmp_path):
    with ShapeIndex(tmp_path / "index") as index:
        batch = with_holes(30)
        for rows in torch.arange(30).split(26):
            index.add(batch[rows], rows, {"n": rows})
    return tmp_path / "index"


def test_upkeep_commands_need_no_torch(stored):
    def run(command, *rest):
        line = [sys.executable, "-c", WITHOUT_TORCH, command, stored, *rest, "--device", "cpu"]
        done = subprocess.run(line, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with ShapeIndex(stored) as index:
        expected = index.rings(range(2, 28))
    assert run("remove", "0", "1").startswith("2 removed")
    assert run("remove", "--where", "n>27 and area>0").startswith("2 removed")
    assert run("info", "--format", "csv").splitlines()[1].startswith("26,4,2,")
    assert run("compact").startswith("Compacted")
    assert run("verify") == "OK: checked 26 shapes.\n"
    with ShapeIndex(stored) as index:
        assert index.info()["segments"] == 1
        torch.testing.assert_close(index.rings(index.ids()), expected, atol=0, rtol=0)


def test_a_flipped_bit_is_refused_without_torch_too(stored):
    segment = min(stored.glob("*.safetensors"), key=lambda file: file.stat().st_size)
    whole = segment.read_bytes()
    for place in range(0, len(whole), 7):
        segment.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        with open_stored(stored) as index, pytest.raises(StorageError, match="damaged"):
            index.verify()


def test_rows_of_arrays_are_the_rows_of_shapes():
    shapes = Model.default().embedding.encode(Shapes.of(with_holes(20)))
    stored, rng = Stored.of(np.arange(20), shapes), np.random.default_rng(0)
    for count in (1, 2, 5, 40):
        rows = rng.integers(20, size=count)
        taken = Stored.cat([stored.take(rows[:1]), stored.take(rows[1:])])
        np.testing.assert_equal(taken.arrays, Stored.of(rows, shapes[rows]).arrays)
