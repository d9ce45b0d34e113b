"""Fitting a model to a collection, with or without labels."""

from dataclasses import replace

import torch
from torch import Tensor

from gpushape.descriptors.learning import Lesson, learn_embedding
from gpushape.descriptors.whitening import KIN_WEIGHT, Whitening, second_moments
from gpushape.errors import InputError
from gpushape.geometry import Shapes, generate
from gpushape.geometry.compound import generate_compound
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.matching.nearest import Nearest
from gpushape.methods.labels import Labels, labelled, sample_classes
from gpushape.methods.model import Model
from gpushape.methods.named import get_method
from gpushape.methods.scale_search import MOST_SHAPES, ScaleSearch

SAMPLE = 4000  # shapes that the embedding learns from
COPIES = 4  # random variations of each
NEIGHBOURS = 10  # the most shapes that each is paired with, as being of its kind
_LARGEST_KIND = 24  # larger kinds get as many pairs anyway
_SHORTLIST = 80
# Generated shapes count as this many of the collection's, so that a small one cannot overfit.
_PRIOR_WEIGHT = 150
_PRIOR_SHAPES = 1000


def fit(shapes: AnyShapes, labels: Labels | None = None, *, seed: int = 0) -> Model:
    """Adapts `fast` and `accurate` to a collection and, given labels, `apbap` too.

    Large collections are sampled. The work is done on the shapes' device.

    >>> gpushape.ShapeEncoder(fit(masks))(masks).shape
    torch.Size([8, 128])
    """
    contours, model = contours_of(shapes), Model.default()
    device = contours.points.device
    generator = torch.Generator(device).manual_seed(seed)
    if labels is None:
        rows = contours.valid.nonzero()[:, 0]
        if len(rows) < 2:
            raise InputError(f"fitting needs at least two shapes, but got {len(rows)}")
        rows = rows[torch.randperm(len(rows), generator=generator, device=device)[:SAMPLE]]
        sample = Shapes.of(contours[rows])
        pairs = _mutual_neighbours(sample)
    else:
        members, classes, _ = labelled(contours, labels, "fitting with labels")
        rows = sample_classes(classes, MOST_SHAPES, generator)
        selected = ScaleSearch(Shapes.of(contours[members[rows]])).select(classes[rows])
        model = replace(model, scales=selected.scales, deviations=selected.deviations)
        rows = sample_classes(classes, SAMPLE, generator)
        sample, pairs = Shapes.of(contours[members[rows]]), _classmates(classes[rows], generator)

    whitening = Whitening(model.embedding.outline.views, model.embedding.outline.scales, device)
    points = sample.lattice()
    own, features = whitening.variations(points, COPIES, generator), whitening.features(points)
    pairs = pairs[torch.randperm(len(pairs), generator=generator, device=device)[: 4 * SAMPLE]]
    kin = second_moments(features[pairs[:, 0]] - features[pairs[:, 1]]) / 2
    own = own._replace(within=own.within + KIN_WEIGHT * kin)
    prior = whitening.variations(generate(_PRIOR_SHAPES, seed, device), 2, generator)
    share = _PRIOR_WEIGHT / (_PRIOR_WEIGHT + len(sample))
    outline = whitening.solve(own.blend(prior, share), generator)
    lessons = (
        Lesson(points.double(), sample.edges(), 2, 1 - share, pairs),
        Lesson(*generate_compound(_PRIOR_SHAPES, seed, device), 2, share),
    )
    embedding = learn_embedding(outline, model.embedding.filters, lessons, generator)
    return replace(model, embedding=embedding)


def with_field(model: Model) -> Model:
    """A format 1 model as format 2: what it learned of outlines, joined to the edge field."""
    default, outline = Model.default(), model.embedding.outline
    if model.field_fusion:
        return model
    embedding = default.embedding
    if outline != embedding.outline:
        lesson = Lesson(*generate_compound(SAMPLE), 2)
        generator = torch.Generator().manual_seed(0)
        embedding = learn_embedding(outline, embedding.filters, [lesson], generator)
    return replace(default, scales=model.scales, deviations=model.deviations, embedding=embedding)


def _mutual_neighbours(shapes: Shapes) -> Tensor:
    """Pairs [P,2] that `accurate` finds near each other."""
    accurate, everyone = get_method("accurate"), torch.arange(len(shapes), device=shapes.device)
    described = accurate.describe(shapes)
    codes = described.codes
    nearest = Nearest(codes, _SHORTLIST)
    nearest.scan(codes, everyone)
    shortlist = nearest.result()[1]
    order = accurate.rescore(described, described, shortlist).argsort(stable=True)
    # A handful of shapes are not all of a kind.
    return kindred_pairs(shortlist.gather(1, order[:, : min(_LARGEST_KIND, len(shapes) // 10 + 1)]))


def kindred_pairs(nearest: Tensor) -> Tensor:
    """Pairs [P,2] that seem of a kind, from each shape's nearest [N,K], itself included.

    Among kinds of k shapes, the first k are mostly returned: each lists the shape that lists it.
    Reaching any farther would pair different kinds, and teach the embedding to confuse them.
    """
    count, depth = nearest.shape
    places = torch.arange(depth, dtype=torch.uint8, device=nearest.device)
    rank = places.new_full((count, count), depth).scatter_(1, nearest, places.expand(count, -1))
    mutual = rank.maximum(rank.T)
    pairs = (mutual < depth).triu(1).nonzero()
    if depth < 2:
        return pairs
    reach = mutual[pairs[:, 0], pairs[:, 1]].long().clamp(min=1)
    returned = 2 * reach.bincount(minlength=depth).cumsum(0)[1:] / count / places[1:]
    chance = places[1:] / (count - 1)
    kin = int(((returned - chance) / (1 - chance)).argmax()) + 1
    return pairs[reach <= min(kin, NEIGHBOURS)]


def _classmates(classes: Tensor, generator: torch.Generator) -> Tensor:
    """Pairs [P,2] of one class: each shape with a few others at random."""
    same = (classes[:, None] == classes).fill_diagonal_(False)
    luck = torch.rand(same.shape, generator=generator, device=same.device) * same
    luck, partners = luck.topk(min(NEIGHBOURS, len(classes)))
    return torch.stack([(luck > 0).nonzero()[:, 0], partners[luck > 0]], 1)
