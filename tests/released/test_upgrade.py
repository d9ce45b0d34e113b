import itertools
import json
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest
import torch
from format1_sources import blob, mask, write_sources
from index_support import die_at_step, exit_code, forked
from PIL import Image
from test_format1 import EXPECTED, FROZEN, assert_holds_the_release

from gpushape import Model, ShapeIndex, pairwise
from gpushape.io import ReadOptions
from gpushape.io.maps import globe

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

HOLED = ["map.geojson#0", "more.zip/é.png", "oak/1.png", "stack.npy#5", "cells.png#2"]


@pytest.fixture
def old(tmp_path):
    """The released index, with its sources where it remembers them."""
    write_sources(tmp_path / "sources")
    path = shutil.copytree(FROZEN / "index", tmp_path / "index")
    with closing(sqlite3.connect(path / "catalogue.sqlite")) as catalogue, catalogue:
        moved = "UPDATE origins SET path = CAST(replace(path, '/collection', ?) AS BLOB)"
        catalogue.execute(moved, [str(tmp_path / "sources")])
    return path


def ring_counts(index, ids):
    return [len(rings) for rings in index.rings(ids)]


def test_an_upgraded_index_equals_one_built_afresh(old, tmp_path, device):
    fresh = ShapeIndex(device=device)
    fresh.add(tmp_path / "sources/files")
    fresh.add_files(tmp_path / "sources/cells.png", ReadOptions(objects="each"))
    fresh.remove("oak/2.png")
    with ShapeIndex(old, device) as index, ShapeIndex(old, device) as other:
        other.search(mask(0))
        assert index.upgrade() == (19, 15, 1)
        assert index.upgrade() == (0, 0, 0)
        assert (index.ids(), index.verify()) == (EXPECTED["ids"], 19)
        assert (other.info()["format"], other.model) == (2, Model.default())
        assert ring_counts(index, HOLED) == [2] * 5
        queries, where = [mask(1, hole=True), blob(7)], {"id": fresh.ids()}
        assert other.search(queries, where=where).rows() == fresh.search(queries).rows()
        assert index.add(tmp_path / "sources/files").unchanged == 13


def test_what_no_file_gives_back_is_kept_and_can_be_completed_later(old, tmp_path):
    Image.fromarray(mask(33, hole=True)).save(tmp_path / "sources/files/oak/1.png")
    hidden = (tmp_path / "sources/files/more.zip").rename(tmp_path / "more.zip")
    with ShapeIndex(old) as index:
        assert index.upgrade() == (19, 13, 3)
        assert ring_counts(index, ["oak/1.png", "more.zip/é.png", 0]) == [1, 1, 1]
        assert index.search(mask(1), 1, where="id=oak/1.png").distances == 0
        hidden.rename(tmp_path / "sources/files/more.zip")
        assert index.add(tmp_path / "sources/files").replaced == 2
        fields = {"score": 0.5, "tag": "é", "big": 2**70 + 1}
        assert index.add(mask(20, hole=True), 0, [fields]).replaced == 1
        assert ring_counts(index, ["oak/1.png", "more.zip/é.png", 0]) == [2, 2, 2]


@pytest.mark.parametrize(
    "where",
    ["length=15.0", "length=15", "length>10", "length='15.0'", {"length": "15.0"}, {"length": 15}],
)
def test_filters_on_a_tables_columns_outlast_indexing_again(old, tmp_path, where):
    with ShapeIndex(old) as index:
        before = index.search(blob(7), where=where).ids
        index.upgrade()
        index.add(tmp_path / "sources/files")
        assert before == index.search(blob(7), where=where).ids == [["leaves.csv#2"]]


def test_a_map_in_degrees_gets_its_holes_back_though_it_was_projected_elsewhere(old, tmp_path):
    outer, inner = blob(7, (25, 60), 2), blob(8, (25, 60), 0.5)
    path, centre = tmp_path / "lakes.geojson", (24.0, 60.7)

    def save(scale):
        rings = [((ring - (25, 60)) * scale + (25, 60)).tolist() for ring in (outer, inner)]
        polygon = {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}
        path.write_text(json.dumps(polygon))

    save(1)
    with pytest.MonkeyPatch.context() as patch, ShapeIndex(old) as index:
        patch.setattr(globe, "centre_of", lambda polygons: centre)
        with pytest.warns(UserWarning, match="format 1"):
            index.add(path)
    changed = shutil.copytree(old, tmp_path / "changed")
    for scale, place, rings in ((1, old, 2), (1.1, changed, 1)):
        save(scale)
        with ShapeIndex(place) as index:
            index.upgrade()
            assert ring_counts(index, ["lakes.geojson#0"]) == [rings]


def test_an_index_moves_to_a_fitted_model_which_then_gains_the_field(tmp_path):
    fitted, index = Model.load(FROZEN / "fitted.model"), ShapeIndex()
    shapes = [mask(seed % 4, hole=seed > 3) for seed in range(8)]
    index.add(shapes)
    for model in (fitted, None):
        assert index.upgrade(model).encoded == 8
        expected = pairwise(shapes[5], shapes, model=index.model).sort(stable=True)
        assert index.search(shapes[5], 8).ids == expected.indices.tolist()
        assert (expected.values[0, 1] > 0) == (model is None)
    assert index.model.embedding.outline == fitted.embedding.outline
    assert (index.model.scales, index.model.format) == (fitted.scales, 2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_kill_leaves_the_old_or_the_new_index_and_a_rerun_does_only_the_rest(tmp_path):
    def run(path, step):
        with ShapeIndex(path, "cpu") as index:
            die_at_step(step)
            index.upgrade()

    formats, reused = [], False
    for step in itertools.count(0, 2):
        path = shutil.copytree(FROZEN / "index", tmp_path / str(step))
        code = exit_code(forked(run, path, step))
        with ShapeIndex(path, "cpu") as index:
            formats.append(index.info()["format"])
            assert index.model.format == formats[-1]
            assert_holds_the_release(index)
            index.add(mask(40), "later")  # a change between the attempts must not be lost
            before = {file: file.stat().st_mtime_ns for file in path.glob("*.safetensors")}
            index.upgrade()
            reused |= formats[-1] == 1 and any(
                f.exists() and f.stat().st_mtime_ns == t for f, t in before.items()
            )
            assert_holds_the_release(index)
            assert index.search([mask(0), mask(40)], 1).distances.equal(torch.zeros(2, 1))
            assert len(list(path.glob("*.safetensors"))) == index.info()["segments"]
        if code != -signal.SIGKILL:
            break
    assert (code, formats[0], formats[-1], reused) == (0, 1, 2, True)
    assert formats == sorted(formats)
