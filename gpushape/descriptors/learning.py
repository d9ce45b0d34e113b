"""Learning the projections of the edge field, once the outline's is known."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.tiling import map_rows
from gpushape.descriptors.embedding import Blend, Embedding, side_by_side
from gpushape.descriptors.field import RADII, SLANTS, SPOKES, Field, edge_field
from gpushape.descriptors.outline import VIEW_BYTES, OutlineEmbedding
from gpushape.descriptors.projection import Projection
from gpushape.descriptors.spectrum import CHANNELS, HARMONICS, Spectra, invariants
from gpushape.descriptors.whitening import (
    KIN_WEIGHT,
    Scatter,
    leading_axes,
    learn_rows,
    second_moments,
)
from gpushape.geometry.compound import vary_compound
from gpushape.geometry.contours import POINTS
from gpushape.geometry.lattice import to_lattice
from gpushape.geometry.rings import Edges

# Added to the variance within a kind, in units of its mean. The blend's inputs are white already.
FILTER_RIDGE, FIELD_RIDGE, BLEND_RIDGE = 1.5, 2, 100
_CONSTANT_GAIN = 0.5  # of harmonic 0, which tells little more than how round a shape is
_FINENESS = 4096  # lattice units in the radius of a varied shape


class Lesson(NamedTuple):
    """Shapes to learn from, in lattice coordinates or as generated."""

    outlines: Tensor  # float64 [B,200,2]
    edges: Edges
    copies: int  # random variations of each
    weight: float = 1  # the weights of all lessons sum to 1
    kin: Tensor | None = None  # int64 [P,2]: pairs of one kind


def learn_filters(lesson: Lesson, generator: torch.Generator) -> Projection:
    """Whiten each harmonic by itself, with real weights, which commutes with turn and mirror."""
    varied = (vary_compound(lesson.outlines, lesson.edges, generator) for _ in range(2))
    first, second = (_field(*shapes).cells.flatten(1).double() for shapes in varied)
    basis = _harmonic_basis().to(first.device)  # [H,channel,2,cell]
    # Every turn and mirror image is as likely, so the mean is the same along every spoke.
    mean = first.view(-1, SLANTS, RADII).mean(0)
    mean = ((mean + mean.flip(0).roll(1, 0)) / 2).flatten().repeat(SPOKES)
    within, total = (
        torch.einsum("hipc,cd,hjpd->hij", basis, second_moments(rows), basis)
        for rows in (first - second, first - mean)
    )
    axes = leading_axes(within, total, FILTER_RIDGE, CHANNELS)[1]
    axes[0] *= _CONSTANT_GAIN
    return Projection.rounded(torch.einsum("hoi,hipc->hopc", axes, basis).flatten(0, 2), mean)


def learn_embedding(
    outline: OutlineEmbedding,
    filters: Projection,
    lessons: Sequence[Lesson],
    generator: torch.Generator,
) -> Embedding:
    def describe(outlines: Tensor, edges: Edges) -> tuple[Tensor, Tensor, Tensor]:
        spectra = Spectra.of_field(_field(outlines, edges), filters)
        item_bytes = VIEW_BYTES * len(outline.views)
        own = map_rows(lambda tile: outline.embed(to_lattice(tile, POINTS)), outlines, item_bytes)
        return own, invariants(spectra.waves), spectra.compound

    # For each lesson: its shapes as they are, and then each variation.
    described = [
        [describe(outlines, edges)]
        + [describe(*vary_compound(outlines, edges, generator)) for _ in range(copies)]
        for outlines, edges, copies, *_ in lessons
    ]

    def learn(features: Callable[[Tensor, Tensor, Tensor], Tensor], ridge: float) -> Projection:
        scatters = [
            _scatter(torch.stack([features(*copy) for copy in copies]).double(), lesson)
            for copies, lesson in zip(described, lessons, strict=True)
        ]
        scatter = Scatter(*(torch.stack(parts).sum(0) for parts in zip(*scatters, strict=True)))
        return Projection.rounded(learn_rows(scatter, ridge, generator), scatter.mean)

    field = learn(lambda _, features, __: features, FIELD_RIDGE)
    both = learn(lambda own, features, off: side_by_side(own, field(features), off), BLEND_RIDGE)
    return Embedding(outline, filters, Blend(field, both))


def _scatter(features: Tensor, lesson: Lesson) -> Scatter:
    """From features [1+copies,B,F], times the lesson's weight."""
    given, varied = features[0], features[1:]
    within = second_moments(varied - varied.mean(0)) * len(varied) / (len(varied) - 1)
    if lesson.kin is not None:
        within += KIN_WEIGHT / 2 * second_moments(given[lesson.kin[:, 0]] - given[lesson.kin[:, 1]])
    parts = varied.mean((0, 1)), second_moments(varied), within
    return Scatter(*(part * lesson.weight for part in parts))


def _field(outlines: Tensor, edges: Edges) -> Field:
    """Fields of shapes as they lie, since a variation can change the lattice's pose."""
    scale = _FINENESS / outlines.std(1).sum(1).clamp(min=1e-30)[:, None]
    each = scale.repeat_interleave(edges.bounds.diff(), 0)
    points = (outlines * scale[:, None]).round().int()
    return edge_field(points, Edges(edges.start * each, edges.end * each, edges.bounds))


def _harmonic_basis() -> Tensor:
    """[HARMONICS,SLANTS·RADII,2,cells]: a Fourier transform in which mirroring is conjugation."""
    half = 0.5**0.5  # mirroring swaps the two oblique slants, so their difference is imaginary
    slants = [[1, 0, 0, 0], [0, 0, 1, 0], [0, half, 0, half], [0, half * 1j, 0, -half * 1j]]
    channels = torch.kron(torch.tensor(slants, dtype=torch.complex128), torch.eye(RADII))
    angle = torch.arange(HARMONICS).outer(torch.arange(SPOKES)).double() * (2 * math.pi / SPOKES)
    basis = (-1j * angle).exp()[:, None, :, None] * channels[:, None]
    return torch.view_as_real(basis.flatten(2)).mT
