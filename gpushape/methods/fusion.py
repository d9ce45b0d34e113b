"""How `accurate` weighs what it finds of a pair of shapes, to give one distance."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.columns import Columns


@dataclass(frozen=True)
class Evidence(Columns):
    """Of each query and its candidates: float64 [M,K]."""

    costs: Tensor  # [M,K,views]: from 0 where a view aligns perfectly, to 1 where no points pair
    fast: Tensor  # between the embeddings
    detail: Tensor  # the pair's mean spread of features along the first view
    field: Tensor  # between the edge fields, at their best turn
    compound: Tensor  # the pair's mean, from 0 to 1
    margin: Tensor  # between the margins
    sharpness: Tensor  # how far the coarser margin can be trusted, from 0 to 1


class OutlineWeights(NamedTuple):
    """(min(penalty · cost) + Σ share · cost + embedding_share · fast) / (detail + least_detail)

    Intricate shapes of one kind lie farther apart than plain ones, which `detail` makes up for.
    """

    penalties: tuple[float, ...]  # multiply the views' costs before the cheapest is chosen
    shares: tuple[float, ...]  # of each view's cost that is added whichever wins
    embedding_share: float
    least_detail: float


class FieldWeights(NamedTuple):
    """(1 - share) · outline + share · gain · min(field, cap) + embedding_share · fast

    Fields farther apart than the cap are unrelated, and then only the outlines can tell, since
    limbs may have moved.
    """

    lone_share: float = 0  # between shapes of one ring
    compound_share: float = 0  # between compound shapes, and between any that are upright
    gain: float = 1
    cap: float = 1
    upright_cap: float = 1
    embedding_share: float = 0


class MarginWeights(NamedTuple):
    """A factor that rises from `alike`, for equal margins, to `unlike`, for those `cap` apart.

    It fades to 1 for coarse masks and compound shapes. Being a factor, it leaves copies at 0, and
    counts as much in a collection of similar shapes as in a varied one.
    """

    alike: float = 1
    unlike: float = 1
    cap: float = 1

    def factor(self, pairs: Evidence) -> Tensor:
        return self.at(pairs.margin, pairs.sharpness, pairs.compound)

    def at(self, distance: Tensor, sharpness: Tensor, compound: Tensor | float = 0) -> Tensor:
        apart = (distance * (1 / self.cap)).clamp(max=1)
        change = self.alike - 1 + (self.unlike - self.alike) * apart
        return 1 + change * sharpness * (1 - compound)


class Weights(NamedTuple):
    """The defaults of the last two leave the outline's distance as it is."""

    outline: OutlineWeights
    field: FieldWeights = FieldWeights()
    margin: MarginWeights = MarginWeights()

    def fuse(self, pairs: Evidence, upright: bool = False) -> Tensor:
        """Distances [M,K]. Where the weights are tensors, gradients reach them."""
        outline, field, margin = self
        costs = pairs.costs
        penalties, shares = (torch.as_tensor(w, dtype=costs.dtype).to(costs) for w in outline[:2])
        aligned = (penalties * costs).amin(2) + (shares * costs).sum(2)
        aligned = aligned + outline.embedding_share * pairs.fast
        distance = aligned / (pairs.detail + outline.least_detail)

        lead = 1 if upright else pairs.compound  # only the field sees pose, so then it leads
        share = field.lone_share + (field.compound_share - field.lone_share) * lead
        apart = field.gain * pairs.field.clamp(max=field.upright_cap if upright else field.cap)
        distance = (1 - share) * distance + share * apart + field.embedding_share * pairs.fast
        return distance * margin.factor(pairs)
