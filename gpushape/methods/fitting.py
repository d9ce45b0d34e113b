"""Fitting a model to a collection, with or without labels."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.descriptors.embedding import Embedding
from gpushape.descriptors.learning import Lesson, learn_embedding
from gpushape.descriptors.whitening import KIN_WEIGHT, Whitening, second_moments
from gpushape.errors import InputError
from gpushape.geometry import Shapes, generate
from gpushape.geometry.compound import generate_compound
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.matching.diffusion import lcdp
from gpushape.matching.kinship import kinds, mutual_depths
from gpushape.matching.nearest import code_distances
from gpushape.methods.accurate import Accurate
from gpushape.methods.angular import Angular
from gpushape.methods.fast import Fast
from gpushape.methods.fusion import Weights
from gpushape.methods.labels import Labels, labelled, sample_classes
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.methods.scale_search import MOST_SHAPES, ScaleSearch
from gpushape.methods.validation import average_precisions, shows_gain
from gpushape.methods.weighing import Trial, learn_weights
from gpushape.options import DEFAULT_INVARIANCE

SAMPLE = 4000  # shapes that the embedding learns from
QUERIES = 900  # of those, that `accurate`'s weights learn from
COPIES = 4  # random variations of each
NEIGHBOURS = 10  # the most shapes that each is paired with, as being of its kind
CAUTION = 0.3  # against changing the weights, shared among the queries
_LARGEST_KIND = 80
_CLEAR = 0.8  # among vague or uneven kinds many pairs are wrong, which no check could show
_SHORTLIST = 120
# Generated shapes count as this many of the collection's, so that a small one cannot overfit.
_PRIOR_WEIGHT = 150
_PRIOR_SHAPES = 1000


@torch.inference_mode(False)
def fit(shapes: AnyShapes, labels: Labels | None = None, *, seed: int = 0) -> Model:
    """Adapts the embedding to a collection and, given labels, `accurate` and `apbap` too.

    Each of the three stays as in the default model unless cross-validation shows a gain. Large
    collections are sampled. The work is done on the shapes' device.

    >>> gpushape.ShapeEncoder(fit(masks))(masks).shape
    torch.Size([8, 128])
    """
    contours, model = contours_of(shapes), Model.default()
    generator = torch.Generator(contours.device).manual_seed(seed)
    if labels is None:
        rows = contours.valid.nonzero()[:, 0]
        if len(rows) < 2:
            raise InputError(f"fitting needs at least two shapes, but got {len(rows)}")
        sample = Shapes.of(contours[rows[_some(len(rows), SAMPLE, generator)]])
        return replace(model, embedding=_embedding(sample, _mutual_neighbours(sample), generator))

    members, classes, _ = labelled(contours, labels, "fitting with labels")
    rows = sample_classes(classes, MOST_SHAPES, generator)
    angular = _angular(Shapes.of(contours[members[rows]]), classes[rows], generator)
    rows = sample_classes(classes, SAMPLE, generator)
    sample, classes = Shapes.of(contours[members[rows]]), classes[rows]
    return replace(
        model,
        scales=angular.scales,
        deviations=angular.deviations,
        embedding=_embedding(sample, _classmates(classes), generator),
        weights=_weights(sample, classes, generator),
    )


def with_field(model: Model) -> Model:
    """A format 1 model as format 2: what it learned of outlines, joined to the edge field."""
    default, outline = Model.default(), model.embedding.outline
    if model.format > 1:
        return model
    embedding = default.embedding
    if outline != embedding.outline:
        lesson = Lesson(*generate_compound(SAMPLE), 2)
        generator = torch.Generator().manual_seed(0)
        embedding = learn_embedding(outline, embedding.filters, [lesson], generator)
    return replace(default, scales=model.scales, deviations=model.deviations, embedding=embedding)


def _embedding(shapes: Shapes, kin: Tensor, generator: torch.Generator) -> Embedding:
    """`kin` is bool [N,N]: the pairs that are of a kind."""
    default, seed, device = Model.default().embedding, generator.initial_seed(), shapes.device
    if not kin.any():
        return default
    whitening = Whitening(default.outline.views, default.outline.scales, device)
    points, share = shapes.lattice(), _PRIOR_WEIGHT / (_PRIOR_WEIGHT + len(shapes))
    own, features = whitening.variations(points, COPIES, generator), whitening.features(points)
    prior = whitening.variations(generate(_PRIOR_SHAPES, seed, device), 2, generator)
    generated = Lesson(*generate_compound(_PRIOR_SHAPES, seed, device), 2, share)

    def learn(taught: Tensor) -> Embedding:
        pairs = _pairs(kin & taught & taught[:, None], generator)
        apart = second_moments(features[pairs[:, 0]] - features[pairs[:, 1]]) / 2
        scatter = own._replace(within=own.within + KIN_WEIGHT * apart).blend(prior, share)
        lessons = Lesson(points.double(), shapes.edges(), 2, 1 - share, pairs), generated
        outline = whitening.solve(scatter, generator)
        return learn_embedding(outline, default.filters, lessons, generator)

    better = _beats(Fast(default), lambda taught: Fast(learn(taught)), shapes, kin, generator)
    return learn(shapes.valid) if better else default


def _angular(shapes: Shapes, classes: Tensor, generator: torch.Generator) -> Angular:
    search, default = ScaleSearch(shapes), Angular.of(Model.default(), DEFAULT_INVARIANCE)
    kin = _classmates(classes)
    better = _beats(default, lambda taught: search.select(classes, taught), shapes, kin, generator)
    return search.select(classes) if better else default


def _weights(shapes: Shapes, classes: Tensor, generator: torch.Generator) -> Weights:
    """With the default embedding, since a fitted one knows these shapes' classes too well."""
    model = Model.default()
    queries = _classmates(classes).any(1).nonzero()[:, 0]
    queries = queries[_some(len(queries), QUERIES, generator)]
    trial = Trial.of(Accurate(model, DEFAULT_INVARIANCE), shapes, classes, queries, generator)

    def learn(taught: Trial) -> Weights:
        return learn_weights(model.weights, [taught], CAUTION / len(taught))

    def gains(held: Tensor) -> Tensor:
        return trial[held].precisions(learn(trial[~held])) - trial[held].precisions(model.weights)

    return learn(trial) if shows_gain(gains, len(trial), generator) else model.weights


def _beats(
    default: Method,
    learn: Callable[[Tensor], Method],
    shapes: Shapes,
    kin: Tensor,
    generator: torch.Generator,
) -> bool:
    """Whether a method that learns from some of the shapes finds the others' kin better."""
    strangers = (~kin).fill_diagonal_(False)
    usual = default.describe(shapes)

    def precisions(method: Method, described: Columns, held: Tensor) -> Tensor:
        distances = method.distances(described[held], described)
        return average_precisions(distances, kin[held], strangers[held])

    def gains(held: Tensor) -> Tensor:
        learned = learn(~held)
        return precisions(learned, learned.describe(shapes), held) - precisions(
            default, usual, held
        )

    return shows_gain(gains, len(shapes), generator)


def _mutual_neighbours(shapes: Shapes) -> Tensor:
    """bool [N,N]: the pairs that `accurate` finds near each other."""
    accurate, count = Accurate(Model.default(), DEFAULT_INVARIANCE), len(shapes)
    described = accurate.describe(shapes)
    shortlist = code_distances(described.codes, described.codes).argsort(stable=True)[
        :, :_SHORTLIST
    ]
    near = accurate.rescore(described, described, shortlist)
    distances = near.new_full((count, count), float(near.max())).scatter_(1, shortlist, near)
    return kindred(distances.minimum(distances.T))


def kindred(distances: Tensor) -> Tensor:
    """bool [N,N]: the pairs that seem of a kind, or none if the kinds run into each other."""
    depth = min(_LARGEST_KIND, len(distances) // 10 + 1)  # a handful are not all of a kind
    size, clarity = kinds(distances.argsort(stable=True)[None, :, :depth])
    kin = torch.zeros_like(distances, dtype=torch.bool)
    if clarity < _CLEAR:
        return kin
    nearest = lcdp(distances).argsort(stable=True)[:, :depth]
    return kin.scatter_(1, nearest, mutual_depths(nearest[None])[0] < size).fill_diagonal_(False)


def _classmates(classes: Tensor) -> Tensor:
    return (classes[:, None] == classes).fill_diagonal_(False)


def _pairs(kin: Tensor, generator: torch.Generator) -> Tensor:
    """int64 [P,2]: each shape with a few of its kin, at random."""
    luck = torch.rand(kin.shape, generator=generator, device=kin.device) * kin
    luck, partners = luck.topk(min(NEIGHBOURS, len(kin)))
    pairs = torch.stack([(luck > 0).nonzero()[:, 0], partners[luck > 0]], 1)
    return pairs[_some(len(pairs), 4 * SAMPLE, generator)]


def _some(count: int, most: int, generator: torch.Generator) -> Tensor:
    return torch.randperm(count, generator=generator, device=generator.device)[:most]
