"""Stored codes must stay comparable with new queries, so format 1's arithmetic may never change."""

import hashlib

import torch
from figures import POLYGONS, polygon

from gpushape import Model, pairwise, resample
from gpushape.descriptors.angular import Scale
from gpushape.descriptors.embedding import Embedding
from gpushape.descriptors.outline import OutlineEmbedding
from gpushape.descriptors.projection import Projection
from gpushape.geometry import Shapes
from gpushape.matching.alignment import Band
from gpushape.methods.fusion import OutlineWeights, Weights
from gpushape.methods.model import Aligning


def digest(tensor):
    return hashlib.sha256(tensor.cpu().contiguous().numpy().tobytes()).hexdigest()[:12]


def test_format_1_gives_the_answers_that_it_was_released_with(device, backend):
    scales, names = (Scale(0, 7), Scale(6, 3)), ("plain", "open 0.12, close 0.8, isotropic")
    projection = (torch.arange(128 * 176).square() % 251 - 125).view(128, 176).to(torch.int8)
    outline = OutlineEmbedding(names, scales, Projection(projection, torch.arange(128).int()))
    embedding = Embedding(outline, Model.default().embedding.filters, None)
    aligning = Aligning(names, (80, 55), 64, (1, 3, 5, 9, 15, 24, 37, 54), Band(8, 8))
    weights = Weights(OutlineWeights((1, 2), (0.5, 0), 0.25, 0.1))
    model = Model.from_bytes(Model(scales, (1.0, 2.0), embedding, aligning, weights).to_bytes())

    contours = resample([polygon(name).to(device) for name in sorted(POLYGONS)])
    shapes = model.embedding.encode(Shapes.of(contours))
    found = shapes.steps, shapes.codes.form, pairwise(contours, model=model)
    assert list(map(digest, found)) == ["122db3895970", "a046d3f8e2f7", "24f64d0b9f86"]
