"""`accurate` on every labelled set: as shipped, and with weights that never saw that set."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from sets import Sets, table
from torch import Tensor
from whole import OUTLINE_SETS, numbered, plants_of

from gpushape import Contours, Model, io, trace
from gpushape.geometry import Shapes
from gpushape.io.datasets import ShapeFolder
from gpushape.methods.accurate import Accurate
from gpushape.methods.fusion import FieldWeights, MarginWeights, OutlineWeights, Weights
from gpushape.methods.validation import average_precisions
from gpushape.methods.weighing import Trial, learn_weights
from gpushape.options import DEFAULT_INVARIANCE

SIDES = (64, 900)  # pixels, of a redrawn mask
QUERIES = 400  # of each set, to learn from; at least as many are scored, evenly spread
CAUTION = 0.0005
# A start that owes nothing to any set: all views count alike, and the margin not at all.
NEUTRAL = Weights(
    OutlineWeights((1.0,) * 7, (0.05,) * 7, 0.1, 0.1),
    FieldWeights(0.5, 0.5, 1, 1, 1, 0.1),
    MarginWeights(1, 1, 0.03),
)


class Labelled(NamedTuple):
    name: str
    redrawn: bool
    contours: Contours
    classes: Tensor
    groups: Tensor  # shapes of a query's own group are left out


def run(sets: Sets) -> None:
    shipped, generator = Model.default(), torch.Generator(sets.device).manual_seed(0)
    labelled, trials = list(every_set(sets)), []
    for _, _, contours, classes, groups in labelled:
        queries = torch.randperm(len(classes), generator=generator, device=sets.device)[:QUERIES]
        neutral = Accurate(replace(shipped, weights=NEUTRAL), DEFAULT_INVARIANCE)
        trials.append(Trial.of(neutral, Shapes.of(contours), classes, queries, generator, groups))

    rows, held_out = [], {}
    for one in labelled:
        if one.name not in held_out:
            others = [t for t, o in zip(trials, labelled, strict=True) if o.name != one.name]
            held_out[one.name] = learn_weights(NEUTRAL, others, CAUTION)
        blind = shipped.weights._replace(margin=MarginWeights())
        cells = scores(one, [shipped.weights, held_out[one.name], blind])
        rows.append([one.name + ", redrawn" * one.redrawn, *cells])
    table("Scoreboard", ["Set", "Shipped (tuned)", "Held out", "Shipped, no margin"], rows)


def scores(one: Labelled, weights: list[Weights]) -> Iterator[str]:
    """The mAP and the recognition rate under each of the weights."""
    accurate = Accurate(Model.default(), DEFAULT_INVARIANCE)
    described = accurate.describe(Shapes.of(one.contours))
    everyone = torch.arange(len(described), device=described.device)
    found = []
    for queries in everyone[:: max(1, len(everyone) // QUERIES)].split(64):
        pairs = accurate.evidence(described[queries], described, everyone.expand(len(queries), -1))
        allowed = one.groups[queries, None] != one.groups
        kin = (one.classes[queries, None] == one.classes) & allowed
        for distances in (w.fuse(pairs).where(allowed, torch.inf) for w in weights):
            first = kin.gather(1, distances.argmin(1, keepdim=True))[:, 0]
            found.append(torch.stack([average_precisions(distances, kin, allowed & ~kin), first]))
    for nth in range(len(weights)):
        precision, recognition = 100 * torch.cat(found[nth :: len(weights)], 1).nanmean(1)
        yield f"{precision:.1f}; {recognition:.1f}"


def every_set(sets: Sets) -> Iterator[Labelled]:
    named = {"mpeg7": sets.mpeg7, "swedish_leaf": sets.leaves, "eth80": sets.eth80}
    for name in (*named, "icons", "glyphs"):
        dataset = named[name].dataset if name in named else ShapeFolder(sets.root / name)
        classes = torch.tensor(dataset.targets, device=sets.device)
        groups = numbered(dataset.objects if name == "eth80" else dataset.ids, sets)
        yield Labelled(name, False, dataset.contours().to(sets.device), classes, groups)
        yield Labelled(name, True, redrawn(dataset).to(sets.device), classes, groups)
    for name in OUTLINE_SETS:
        batch = io.load(sets.root / "outlines" / f"{name}.npz")
        classes = numbered([fields["label"] for fields in batch.metadata], sets)
        yield Labelled(name, False, batch.contours.to(sets.device), classes, plants_of(batch, sets))


def redrawn(dataset: ShapeFolder) -> Contours:
    """Each mask at a random size and angle."""
    random, masks = np.random.default_rng(0), []
    for mask, _ in dataset:
        picture = Image.fromarray(np.asarray(mask).squeeze().astype(np.uint8) * 255)
        left, top, right, bottom = picture.getbbox()
        picture = picture.crop((left - 4, top - 4, right + 4, bottom + 4))
        scale = math.exp(random.uniform(*np.log(SIDES))) / max(picture.size)
        picture = picture.resize([math.ceil(side * scale) for side in picture.size], Image.BILINEAR)
        masks.append(np.asarray(picture.rotate(random.uniform(0, 360), Image.BILINEAR, True)) > 127)
    return trace(masks)
