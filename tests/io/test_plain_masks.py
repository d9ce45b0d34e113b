"""The short cut for plain masks changes nothing but the time."""

import numpy as np
import pytest
import torch
from PIL import Image

import gpushape
from gpushape import io
from gpushape.io.parsing.rows import RowRuns
from gpushape.io.pictures.plain import plain_mask


def scenes(count):
    """Blobs, and plates and bars whose sides lie about where the rules for frames begin."""
    rng = np.random.default_rng(0)
    for number, outline in enumerate(gpushape.generate(count)):
        size = rng.integers(60, 420, 2)
        blob = gpushape.rasterize((outline * 0.25 + 0.5) * size.min(), size.tolist()).numpy()
        top, left = rng.integers(0, size // 100 + 5)
        bottom, right = size - np.where(rng.random(2) < 0.6, size * rng.uniform(0.24, 0.33), top)
        if number % 4 == 0:  # a page in a thin frame
            (top, left), (bottom, right) = size // 25, size - size // 25
        box = np.zeros(size, bool)
        box[top : int(bottom), left : int(right)] = True
        if number % 3 == 1:
            box[top + 2 :] = False
        mask = blob ^ (box & (number % 3 < 2))
        levels = rng.choice([1, 90, 255], size if number % 7 == 0 else (1, 1))
        yield mask if number % 5 == 0 else (mask * levels).astype(np.uint8)


@pytest.mark.parametrize(
    "options",
    [{}, {"objects": "largest"}, {"objects": "each"}, {"foreground": "dark"}, {"threshold": 100}],
    ids=str,
)
def test_files_read_as_they_do_by_all_the_rules(options, tmp_path, reference):
    for number, pixels in enumerate([*scenes(60), np.zeros((9, 9), np.uint8)]):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    options = io.ReadOptions(**options)

    def items():
        found = (item for entry in io.discover(tmp_path) for item in io.read(entry, options))
        return [[np.asarray(x).tobytes() if hasattr(x, "ndim") else x for x in f] for f in found]

    with gpushape.kernels("always"):
        assert items() == reference(items)
        ours, theirs = io.load(tmp_path, options), reference(io.load, tmp_path, options)
    assert (ours.ids, ours.skipped) == (theirs.ids, theirs.skipped)
    assert ours.several_objects == theirs.several_objects
    for name in ("points", "area", "holes", "parts", "touches_border", "far_corner"):
        torch.testing.assert_close(getattr(ours.contours, name), getattr(theirs.contours, name))


def test_many_of_those_take_it_and_many_do_not():
    with gpushape.kernels("always"):
        assert 15 < sum(bool(plain_mask(pixels, io.ReadOptions())) for pixels in scenes(60)) < 45


@pytest.mark.parametrize("size", [(1, 1), (3, 64), (70, 129)])
def test_a_mask_survives_as_the_runs_of_its_rows(size, backend):
    noise = np.random.default_rng(0).random(size)
    for mask in (noise < 0, noise < 0.5, noise < 1, (noise < 0.5).T):
        assert np.array_equal(RowRuns.of(mask).painted()[0], mask)
