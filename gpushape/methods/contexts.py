"""`sc` and `idsc`: alignment of shape contexts, at a χ² cost."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import map_rows
from gpushape.descriptors.contexts import SECTORS, VOTES, shape_contexts
from gpushape.geometry import Shapes
from gpushape.geometry.lattice import subsample
from gpushape.matching.alignment import (
    COST_SHIFT,
    FULL_GAIN,
    Band,
    Correspondence,
    best_gains,
    correspondence,
)
from gpushape.matching.chi2_features import feature_table
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.options import Invariance

SAMPLES = 128
BAND = Band(starts=8, width=12)
SKIP_COST = 0.3  # τ, for leaving out a point on either side
_RANK = 2  # numbers that stand for each bin's count; they give about nine tenths of the exact χ²


@dataclass(frozen=True)
class Contexts(Columns):
    features: Tensor  # int8 [B,SAMPLES,F]


@dataclass(frozen=True)
class ShapeContexts(Method[Contexts]):
    """The distance is the alignment's cost for each point: from 0 to 2τ."""

    inner: bool
    invariance: Invariance
    unrelated = 0.41

    def describe(self, shapes: Shapes) -> Contexts:
        def features(tile: Tensor) -> Tensor:
            votes = shape_contexts(subsample(tile, SAMPLES), self.inner)
            return _vote_features(tile.device)[votes.int()].view(torch.int8).flatten(2)

        return Contexts(map_rows(features, shapes.lattice(), 1 << 17))

    def rescore(self, a: Contexts, b: Contexts, candidates: Tensor) -> Tensor:
        gains = best_gains(self._sides(a), b.features, candidates, BAND)
        return (FULL_GAIN * SAMPLES - gains) * (2 * SKIP_COST / (FULL_GAIN * SAMPLES))

    def align(self, a: Contexts, b: Contexts) -> Correspondence:
        """Which points were paired, between each row of `a` and the same row of `b`."""
        return correspondence(self._sides(a), b.features, BAND)

    def _sides(self, shapes: Contexts) -> Tensor:
        features = shapes.features
        if not self.invariance.mirror:
            return features[:, None]
        mirrored = features.unflatten(2, (-1, SECTORS, _RANK)).flip(1, 3).flatten(2)
        return torch.stack([features, mirrored], 1)


def sc(model: Model, invariance: Invariance) -> ShapeContexts:
    return ShapeContexts(False, invariance)


def idsc(model: Model, invariance: Invariance) -> ShapeContexts:
    return ShapeContexts(True, invariance)


@cache
def _vote_features(device: torch.device) -> Tensor:
    """For each count, two int8 in an int16, scaled so that a χ² of 2τ leaves no gain."""
    total = VOTES * (SAMPLES - 1)
    scale = ((FULL_GAIN << COST_SHIFT) / (4 * SKIP_COST * total)) ** 0.5
    table = feature_table(tuple(range(total + 1)), _RANK) * scale
    return table.round().to(torch.int8).contiguous().view(torch.int16)[:, 0].to(device)
