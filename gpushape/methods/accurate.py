"""`accurate`: alignment over several views of both shapes, fused with their embeddings."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import tile_results
from gpushape.descriptors.embedding import VIEW_BYTES, Embedding, to_codes
from gpushape.descriptors.reach import mirrored, reach
from gpushape.descriptors.views import views
from gpushape.geometry import Shapes
from gpushape.matching.alignment import FULL_GAIN, Correspondence, best_gains, correspondence
from gpushape.matching.nearest import paired_code_distances
from gpushape.methods.method import Method
from gpushape.methods.model import Fusion, Model
from gpushape.options import Invariance


@dataclass(frozen=True)
class Viewed(Columns):
    features: Tensor  # int8 [B,views,places,F]
    codes: Tensor  # int8 [B,D]
    detail: Tensor  # float64 [B]


@dataclass(frozen=True)
class Accurate(Method[Viewed]):
    fusion: Fusion
    embedding: Embedding
    invariance: Invariance

    @classmethod
    def of(cls, model: Model, invariance: Invariance) -> Self:
        return cls(model.fusion, model.embedding, invariance)

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return embedding == self.embedding

    def describe(self, shapes: Shapes) -> Viewed:
        aligned, places = self.fusion.views, self.fusion.places
        names = [view.name for view in aligned] + [*self.embedding.views] * (shapes.codes is None)
        gains = torch.tensor([view.gain for view in aligned], dtype=torch.float64).to(shapes.device)

        def describe_tile(tile: slice) -> Viewed:
            viewed, codes = views(shapes[tile].lattice(), names), shapes[tile].codes
            if codes is None:  # the embedding shares some of the views
                codes = to_codes(self.embedding.project(viewed[len(aligned) :]))
            points = torch.stack(viewed[: len(aligned)], 1)
            features = reach(
                points.flatten(0, 1), places, self.fusion.spans, gains.repeat(len(points))
            )
            features = features.unflatten(0, points.shape[:2])
            first = features[:, 0].long()  # in integers, the spread is the same on every device
            variance = places * first.square().sum((1, 2)) - first.sum(1).square().sum(1)
            detail = variance.double().sqrt() * (
                1 / (places * aligned[0].gain * len(self.fusion.spans) ** 0.5)
            )
            return Viewed(features, codes, detail)

        item_bytes = VIEW_BYTES * len(names)
        return Viewed.cat(tile_results(describe_tile, len(shapes), item_bytes, shapes.device))

    def rescore(self, a: Viewed, b: Viewed, candidates: Tensor) -> Tensor:
        costs = self.view_costs(a, b, candidates)
        weights = costs.new_tensor([(view.penalty, view.share) for view in self.fusion.views])
        penalty, share = weights.T[..., None, None]
        fast = paired_code_distances(a.codes, b.codes, candidates).double()
        total = (
            (penalty * costs).amin(0) + (share * costs).sum(0) + self.fusion.embedding_share * fast
        )
        detail = (a.detail[:, None] + b.detail[candidates]) / 2 + self.fusion.least_detail
        return (total / detail).float()

    def view_costs(self, a: Viewed, b: Viewed, candidates: Tensor) -> Tensor:
        """float64 [views,M,K]: from 0 where a view aligns perfectly, to 1 where no points pair."""
        count, full = len(self.fusion.views), FULL_GAIN * self.fusion.places
        rows = candidates * count + torch.arange(count, device=a.device)[:, None, None]
        queries = self._sides(a.features.transpose(0, 1).flatten(0, 1))
        gains = best_gains(queries, b.features.flatten(0, 1), rows.flatten(0, 1), self.fusion.band)
        return (full - gains).view(rows.shape).double() * (1 / full)

    def align(self, a: Viewed, b: Viewed, view: int) -> Correspondence:
        """Which places of a view were paired, between each row of `a` and the same row of `b`."""
        return correspondence(
            self._sides(a.features[:, view]), b.features[:, view], self.fusion.band
        )

    def _sides(self, features: Tensor) -> Tensor:
        both = self.invariance.mirror
        return torch.stack([features, mirrored(features)], 1) if both else features[:, None]
