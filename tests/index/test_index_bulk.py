"""The quick ways in which many rows reach an index, each against the plain way."""

import gc
import json
import random
from types import MappingProxyType

import numpy as np
import pytest
import safetensors.numpy
import torch

import gpushape
from gpushape.errors import InputError
from gpushape.index.given import metadata_texts
from gpushape.index.storage.stored import Stored
from gpushape.index.writing import writer


def test_metadata_encoded_together_is_that_of_each_row_alone():
    rng = random.Random(0)
    plain = [None, {}, {"a": 1}, {"a": {}, "é": [1.5, None]}, MappingProxyType({"b": "}"})]
    awkward = [{"a": "},{"}, {"a": [{}, {}]}, {"a": "NaN"}]
    for length in [*range(30), 700]:
        rows = rng.choices(plain, k=length) + rng.choices(awkward, k=length % 3)
        rng.shuffle(rows)
        alone = [json.dumps(dict(row), separators=(",", ":")) if row else None for row in rows]
        assert metadata_texts(rows) == alone
    assert metadata_texts([{"a": 1}, {"a": float("inf")}]) == ['{"a":1}', '{"a":null}']
    with pytest.raises(InputError, match=r"cannot store the metadata \{'a': 1j\}"):
        metadata_texts([{"a": 1}, {"a": 1j}])


def test_safetensors_reads_the_arrays_of_a_segment():
    values = np.arange(30).reshape(3, 5, 2)
    arrays = {kind: values.astype(kind) for kind in ("?", "u1", "i1", "i2", "i4", "f4", "f8")}
    arrays |= {"keys": np.arange(3), "empty": np.zeros((0, 2), "i2"), "strided": values[:, ::2]}
    read = safetensors.numpy.load(b"".join(Stored(arrays).as_safetensors()))
    assert read.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(read[name], array, strict=True)


def test_runs_encoded_ahead_are_stored_in_order_or_not_at_all(tmp_path, monkeypatch):
    outlines, ids = gpushape.generate(50), [f"s{number}" for number in range(50)]
    with gpushape.ShapeIndex(tmp_path / "whole", "cpu") as whole:
        whole.add(outlines, ids=ids)
        expected = whole.vectors()
    monkeypatch.setattr(writer, "SEGMENT_ROWS", 8)
    with gpushape.ShapeIndex(tmp_path / "runs", "cpu") as index, torch.inference_mode():
        index.add(outlines[:1], ids=["s20"])
        with pytest.raises(InputError, match="s20"):
            index.add(outlines, ids=ids)
        assert index.ids() == ["s20"]
        index.remove(["s20"])
        index.add(outlines.clone(), ids=ids)
        assert index.ids() == ids
        assert torch.equal(index.vectors(), expected)


def test_indexing_files_restores_the_garbage_collector(tmp_path):
    np.save(source := tmp_path / "outlines.npy", gpushape.generate(3).numpy())
    before = gc.get_threshold()
    with gpushape.ShapeIndex(tmp_path / "index", "cpu") as index:
        assert index.add(source).added == 3
    assert gc.get_threshold() == before
