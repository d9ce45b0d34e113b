"""Run lengths are traced without being painted, and give what their pixels give."""

from dataclasses import asdict

import numpy as np
import pytest
import torch
from pycocotools import mask as coco
from scipy import ndimage

import gpushape
from gpushape.compute import tiling
from gpushape.compute.ragged import Ragged
from gpushape.errors import InputError
from gpushape.geometry.trace import trace_runs
from gpushape.io.parsing import runs


def random_masks(count=300):
    rng = np.random.default_rng(0)
    noise = [rng.random(rng.integers(1, 14, 2)) < rng.uniform(0.1, 1.1) for _ in range(count)]
    sizes = rng.integers(20, 200, (count // 10, 2))
    blobs = [ndimage.gaussian_filter(rng.normal(size=size), 5) > 0 for size in sizes]
    return [mask for mask in noise + blobs if mask.any()]


def encoded(mask):
    return coco.encode(np.asfortranarray(mask, np.uint8))


def listed(mask, rng):
    """Uncompressed, with runs of no length here and there, as some programs write them."""
    changes = np.flatnonzero(np.diff(mask.ravel("F"), prepend=False))
    ends = np.sort([*changes, *np.repeat(rng.integers(0, mask.size + 1, 3), 2)])
    return {"size": mask.shape, "counts": np.diff([0, *ends, mask.size]).tolist()}


@pytest.mark.parametrize("objects", ["whole", "largest", "each"])
def test_they_give_the_shapes_of_their_masks(backend, objects):
    masks, rng = random_masks(), np.random.default_rng(1)
    given = [encoded(m) if n % 2 else listed(m, rng) for n, m in enumerate(masks)]
    options = gpushape.io.ReadOptions(objects=objects)
    found, expected = gpushape.as_batch(given, options), gpushape.as_batch(masks, options)
    assert not found.skipped
    crops = {"far_corner": None} if objects == "each" else {}  # parts are cut out differently
    torch.testing.assert_close(asdict(found.contours) | crops, asdict(expected.contours) | crops)


def test_they_are_traced_on_their_device_tile_by_tile(backend, device, monkeypatch):
    masks = random_masks(100)
    expected = gpushape.trace(masks)
    ends = [np.flatnonzero(np.diff(m.ravel("F"), prepend=False, append=False)) for m in masks]
    given = Ragged(torch.tensor([*map(len, ends)]), torch.from_numpy(np.concatenate(ends)))
    sizes = torch.tensor([mask.shape for mask in masks], device=device)
    monkeypatch.setattr(tiling, "CPU_BUDGET", 500_000)
    found = trace_runs(sizes, given.to(device), whole=True)
    assert found.device.type == device.type
    torch.testing.assert_close(asdict(found.to("cpu")), asdict(expected))


def test_they_paint_their_masks_within_a_margin():
    for mask in random_masks():
        crop, (left, top) = runs.parse(encoded(mask)["counts"].decode(), mask.shape).painted()
        [(rows, columns)] = ndimage.find_objects(mask.view(np.uint8))
        assert (left, top) == (max(columns.start - 1, 0), max(rows.start - 1, 0))
        assert np.array_equal(crop, mask[top : rows.stop + 1, left : columns.stop + 1])


def test_numbers_of_every_length_are_expanded(backend):
    lengths = [0, 1, 31, 32, 1023, 5, 40_000, 2, 1 << 20, 7, 1 << 26, 3, 16, 15]
    size = [1, sum(lengths)]
    text = coco.frPyObjects({"counts": lengths, "size": size}, *size)["counts"].decode()
    assert runs.parse(text, size).ends.tolist() == np.cumsum(lengths).tolist()


@pytest.mark.parametrize("text", ["", "0P", "0 4", "0é", "0\ud800", "PPPPPPP04"])
def test_damaged_text_is_refused(backend, text):
    with pytest.raises(InputError, match="damaged"):
        runs.parse(text, [2, 2])


@pytest.mark.parametrize("counts", ["05", "05O", [], [1, 2], [5, -1]])
def test_runs_must_add_up(backend, counts):
    with pytest.raises(InputError, match="add up"):
        runs.parse(counts, [2, 2])
