"""Detail that is finer than 200 points counts in `accurate`, where a shape is known that finely."""

from dataclasses import replace

import pytest
import torch
from figures import toothed

from gpushape import Model, ShapeIndex, compare, pairwise, rasterize, trace
from gpushape.methods.fusion import MarginWeights

DEFAULT = Model.default()
BLIND = replace(DEFAULT, weights=DEFAULT.weights._replace(margin=MarginWeights()))
LEAVES = toothed([0, 0, 130, 130], torch.Generator().manual_seed(0))


def factors(shapes):
    """What the margin does to the distance from the third leaf to a smooth and a toothed one."""
    seeing, blind = (pairwise(shapes, model=model)[2, [0, 3]] for model in (DEFAULT, BLIND))
    return (seeing / blind).tolist()


def masks(radius):
    return rasterize(LEAVES * radius + 1.5 * radius, (3 * radius, 3 * radius))


def test_like_margins_draw_shapes_together(device):
    for shapes in (LEAVES, masks(300)):
        unlike, alike = factors(shapes.to(device))
        assert alike < 0.8 < 1 < unlike
        assert compare(shapes[2], shapes[3]).margin_factor == pytest.approx(alike)


def test_the_margin_fades_out_on_coarse_masks():
    assert factors(masks(12)) == pytest.approx([1, 1], abs=0.01)


def test_a_margin_that_was_not_taken_changes_nothing():
    assert factors(trace(masks(300), margin=False)) == [1, 1]


def test_an_index_compares_margins_as_all_pairs_do(device):
    index = ShapeIndex(device=device)
    index.add(masks(150))
    expected = pairwise(masks(200), masks(150)).sort().values
    assert torch.equal(index.search(masks(200)).distances, expected)
