"""An index and a model, as release 0.1.0 wrote them, open whole in every later release.

The files in `format1/` are never rewritten: they stand for those on users' disks.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from format1_sources import blob, mask, write_sources

from gpushape import Model, ShapeEncoder, ShapeIndex, pairwise
from gpushape.io import ReadOptions

FROZEN = Path(__file__).with_name("format1")
EXPECTED = json.loads((FROZEN / "expected.json").read_text())
ARRAYS = dict(np.load(FROZEN / "expected.npz"))


@pytest.fixture
def index(tmp_path, device):
    with ShapeIndex(shutil.copytree(FROZEN / "index", tmp_path / "index"), device) as opened:
        yield opened


def assert_holds_the_release(index):
    ids = EXPECTED["ids"]
    assert index.verify() == len(index)
    assert index.metadata(ids) == EXPECTED["metadata"]
    np.testing.assert_allclose(index.outlines(ids), ARRAYS["outlines"], rtol=1e-14, atol=1e-12)


def test_the_index_opens_whole(index, tmp_path):
    assert index.ids() == EXPECTED["ids"]
    assert EXPECTED["info"].items() <= index.info().items()
    assert_holds_the_release(index)
    index.export(tmp_path / "all.npz")
    assert np.array_equal(np.load(tmp_path / "all.npz")["codes"], ARRAYS["codes"])


@pytest.mark.parametrize("method", EXPECTED["searches"])
def test_searches_give_the_released_answers(index, method):
    results, expected = index.search([mask(0), blob(31)], 5, method), EXPECTED["searches"][method]
    assert results.ids == expected["ids"]
    np.testing.assert_allclose(results.distances, expected["distances"], rtol=1e-5)


def test_the_index_can_be_changed(index):
    assert index.add(mask(40)).ids == [4]
    assert index.search(mask(40), 1)[0][0][:2] == (4, 0)
    with pytest.warns(UserWarning, match="gpushape upgrade"):
        index.replace(mask(40, hole=True), 4)
    assert index.info()["format"] == 1
    index.compact()
    index.remove(4)
    assert_holds_the_release(index)


@pytest.mark.parametrize("method", ["accurate", "fast"])
def test_pose_and_size_can_be_asked_of_it(index, method):
    for flags, altered in (
        ("upright", mask(0).T),
        ("same_size", mask(0).repeat(2, 0).repeat(2, 1)),
    ):
        found = index.search([mask(0), altered], 1, method, where="id=oak/0.png", **{flags: True})
        assert found.distances[0] == 0 < 0.2 < found.distances[1]


def test_the_fitted_model_gives_the_released_answers(device):
    model, expected = Model.load(FROZEN / "fitted.model"), EXPECTED["fitted"]
    shapes = torch.tensor(np.stack([blob(seed) for seed in range(4)]), device=device)
    assert model.to_bytes() == (FROZEN / "fitted.model").read_bytes()
    assert list(map(str, model.scales)) == expected["scales"]
    for method in ("accurate", "fast", "apbap"):
        found = pairwise(shapes, method=method, model=model).cpu()
        np.testing.assert_allclose(found, expected[method], rtol=1e-5)
    vectors = ShapeEncoder(model).float()(shapes).cpu()
    np.testing.assert_allclose(vectors, ARRAYS["vectors"], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*format 1")
@pytest.mark.parametrize("objects", ["largest", "each"])
def test_its_files_are_recognised_at_a_new_place(index, tmp_path, objects):
    write_sources(tmp_path / "moved")
    np.save(tmp_path / "moved/files/stack.npy", np.load(tmp_path / "moved/files/stack.npy")[:3])
    summary = index.add_files(tmp_path / "moved/files", ReadOptions(objects=objects))
    assert summary.prefixed == 0
    assert sum(str(id_).startswith("stack.npy") for id_ in index.ids()) == 3
    assert index.verify() == 19 + 1 - 3  # oak/2.png is back
