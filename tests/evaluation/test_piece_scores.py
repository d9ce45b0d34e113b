"""Pieces of the public shapes find where they came from."""

import pytest
import torch

import gpushape
from gpushape.io.datasets import MPEG7, SwedishLeaf


@pytest.mark.parametrize(
    ("kind", "folder", "source_first"), [(SwedishLeaf, "swedish_leaf", 0.92), (MPEG7, "mpeg7", 0.7)]
)
def test_half_a_shape_finds_its_source(data, kind, folder, source_first):
    dataset = kind(data / folder)
    sources = torch.arange(7, len(dataset), len(dataset) // 40)
    pieces = []
    for source in sources.tolist():
        mask = dataset[source][0].bool().rot90(source % 4)
        pixels = mask.nonzero()
        along = pixels[:, 0] + 0.6 * pixels[:, 1]
        pieces.append(mask.index_put(tuple(pixels.T), along > along.median()))
    index = gpushape.ShapeIndex()
    index.add(dataset.contours())
    first = torch.tensor(index.search(pieces, k=1, partial=True).ids)[:, 0]
    classes = torch.tensor(dataset.targets)
    assert (first == sources).float().mean() >= source_first
    assert (classes[first] == classes[sources]).float().mean() >= 0.92
