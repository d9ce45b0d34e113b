"""`accurate`: alignment over several views of both shapes, fused with their embeddings."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.tiling import tile_results
from gpushape.descriptors.embedding import VIEW_BYTES, Embedding, to_codes
from gpushape.descriptors.reach import mirrored, reach
from gpushape.descriptors.views import views
from gpushape.geometry.lattice import lattice_points
from gpushape.matching.alignment import FULL_GAIN, Band, Correspondence, best_gains, correspondence
from gpushape.matching.nearest import paired_code_distances
from gpushape.methods.method import Descriptors, Method


class View(NamedTuple):
    name: str
    gain: float  # of its features: the higher, the sooner two points count as unrelated
    penalty: float  # on its cost in the min rule
    share: float = 0  # of its cost that is added whichever view wins


class Fusion(NamedTuple):
    """distance = (min(penalty · cost) + Σ share · cost + embedding_share · fast) / detail

    Intricate shapes of one kind lie farther apart than plain ones. `detail` makes up for that: it
    is `least_detail` plus the pair's mean spread of features along the first view.
    """

    views: tuple[View, ...]
    embedding_share: float
    least_detail: float
    places: int
    steps: tuple[int, ...]
    band: Band


@dataclass(frozen=True)
class Fused(Method):
    fusion: Fusion
    embedding: Embedding
    mirror: bool = True

    def describe(self, steps: Tensor) -> Descriptors:
        """Features int8 [B,views,places,F], codes int8 [B,D] and detail float64 [B]."""
        aligned, places = self.fusion.views, self.fusion.places
        names = [view.name for view in aligned] + list(self.embedding.views)
        gains = torch.tensor([view.gain for view in aligned], dtype=torch.float64).to(steps.device)

        def describe_tile(tile: slice) -> tuple[Tensor, Tensor, Tensor]:
            viewed = views(lattice_points(steps[tile]), names)
            points = torch.stack(viewed[: len(aligned)], 1)
            features = reach(
                points.flatten(0, 1), places, self.fusion.steps, gains.repeat(len(points))
            )
            features = features.unflatten(0, points.shape[:2])
            first = features[:, 0].long()  # in integers, the spread is the same on every device
            variance = places * first.square().sum((1, 2)) - first.sum(1).square().sum(1)
            detail = variance.double().sqrt() * (
                1 / (places * aligned[0].gain * len(self.fusion.steps) ** 0.5)
            )
            return features, to_codes(self.embedding.project(viewed[len(aligned) :])), detail

        tiles = tile_results(describe_tile, len(steps), VIEW_BYTES * len(names), steps.device)
        return Descriptors(*map(torch.cat, zip(*tiles, strict=True)))

    def rescore(self, a: Descriptors, b: Descriptors, candidates: Tensor) -> Tensor:
        costs = self.view_costs(a, b, candidates)
        weights = costs.new_tensor([(view.penalty, view.share) for view in self.fusion.views])
        penalty, share = weights.T[..., None, None]
        fast = paired_code_distances(a.parts[1], b.parts[1], candidates).double()
        total = (
            (penalty * costs).amin(0) + (share * costs).sum(0) + self.fusion.embedding_share * fast
        )
        detail = (a.parts[2][:, None] + b.parts[2][candidates]) / 2 + self.fusion.least_detail
        return (total / detail).float()

    def view_costs(self, a: Descriptors, b: Descriptors, candidates: Tensor) -> Tensor:
        """float64 [views,M,K]: from 0 where a view aligns perfectly, to 1 where no points pair."""
        count, full = len(self.fusion.views), FULL_GAIN * self.fusion.places
        rows = candidates * count + torch.arange(count, device=a.device)[:, None, None]
        queries = self._sides(a.parts[0].transpose(0, 1).flatten(0, 1))
        gains = best_gains(queries, b.parts[0].flatten(0, 1), rows.flatten(0, 1), self.fusion.band)
        return (full - gains).view(rows.shape).double() * (1 / full)

    def align(self, a: Descriptors, b: Descriptors, view: int) -> Correspondence:
        """Which places of a view were paired, between each row of `a` and the same row of `b`."""
        return correspondence(
            self._sides(a.parts[0][:, view]), b.parts[0][:, view], self.fusion.band
        )

    def _sides(self, features: Tensor) -> Tensor:
        return torch.stack([features, mirrored(features)], 1) if self.mirror else features[:, None]
