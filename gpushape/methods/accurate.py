"""`accurate`: the main rings aligned over several views, fused with the whole shapes' fields."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import parallel_tiles
from gpushape.descriptors.embedding import Embedding
from gpushape.descriptors.outline import VIEW_BYTES
from gpushape.descriptors.projection import to_int8
from gpushape.descriptors.reach import mirrored, reach
from gpushape.descriptors.spectrum import SPECTRUM_SCALE, Spectra
from gpushape.descriptors.views import views
from gpushape.geometry import Shapes
from gpushape.matching.alignment import FULL_GAIN, Correspondence, best_gains, correspondence
from gpushape.matching.nearest import paired_code_distances
from gpushape.matching.turns import TurnMatch, best_turns
from gpushape.methods.method import Method
from gpushape.methods.model import FieldFusion, Fusion, Model
from gpushape.options import Invariance


@dataclass(frozen=True)
class Viewed(Columns):
    features: Tensor  # int8 [B,views,places,F]
    detail: Tensor  # float64 [B]
    codes: Tensor  # int8 [B,D]
    waves: Tensor  # int8 [B,harmonics,channels,2]: the spectrum, upright if that is asked for
    compound: Tensor  # float64 [B]


@dataclass(frozen=True)
class Accurate(Method[Viewed]):
    fusion: Fusion
    field_fusion: FieldFusion | None
    embedding: Embedding
    invariance: Invariance
    unrelated = 1.1

    @classmethod
    def of(cls, model: Model, invariance: Invariance) -> Self:
        return cls(model.fusion, model.field_fusion, model.embedding, invariance)

    @property
    def sees(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("rings", "pose") if self.field_fusion else ()

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return embedding == self.embedding

    def describe(self, shapes: Shapes) -> Viewed:
        shapes = shapes.outer() if self.invariance.outer_only or not self.sees else shapes
        aligned, outline = self.fusion.views, self.embedding.outline
        names = [view.name for view in aligned] + [*outline.views] * (shapes.codes is None)

        def describe_tile(tile: slice) -> Viewed:
            some = shapes[tile]
            viewed, spectra = views(some.lattice(), names), Spectra.of(some, self.embedding.filters)
            if some.codes is None:  # the embedding shares some of the views
                vectors = self.embedding.blended(outline.project(viewed[len(aligned) :]), spectra)
            codes = to_int8(vectors) if some.codes is None else some.codes.form
            waves = spectra.upright(some.frame) if self.invariance.upright else spectra.waves
            reached = self._reach(torch.stack(viewed[: len(aligned)], 1))
            return Viewed(*reached, codes, to_int8(waves, SPECTRUM_SCALE), spectra.compound)

        item_bytes = VIEW_BYTES * len(names)
        return Viewed.cat(parallel_tiles(describe_tile, len(shapes), item_bytes, shapes.device))

    def rescore(self, a: Viewed, b: Viewed, candidates: Tensor) -> Tensor:
        costs = self.view_costs(a, b, candidates)
        weights = costs.new_tensor([(view.penalty, view.share) for view in self.fusion.views])
        penalty, share = weights.T[..., None, None]
        fast = paired_code_distances(a.codes, b.codes, candidates).double()
        aligned = (penalty * costs).amin(0) + (share * costs).sum(0)
        detail = (a.detail[:, None] + b.detail[candidates]) / 2 + self.fusion.least_detail
        outline = (aligned + self.fusion.embedding_share * fast) / detail
        if not (fusion := self.field_fusion):
            return outline.float()

        compound = (a.compound[:, None] + b.compound[candidates]) / 2
        upright = self.invariance.upright  # only the field sees pose, so then it leads
        lead = 1 if upright else compound
        weight = fusion.lone_share + (fusion.compound_share - fusion.lone_share) * lead
        field = self.turns(a, b, candidates).distance
        field = fusion.gain * field.clamp(max=fusion.upright_cap if upright else fusion.cap)
        return ((1 - weight) * outline + weight * field + fusion.embedding_share * fast).float()

    def view_costs(self, a: Viewed, b: Viewed, candidates: Tensor) -> Tensor:
        """float64 [views,M,K]: from 0 where a view aligns perfectly, to 1 where no points pair."""
        count, full = len(self.fusion.views), FULL_GAIN * self.fusion.places
        rows = candidates * count + torch.arange(count, device=a.device)[:, None, None]
        queries = self._sides(a.features.transpose(0, 1).flatten(0, 1))
        gains = best_gains(queries, b.features.flatten(0, 1), rows.flatten(0, 1), self.fusion.band)
        return (full - gains).view(rows.shape).double() * (1 / full)

    def turns(self, a: Viewed, b: Viewed, candidates: Tensor) -> TurnMatch:
        wanted = self.invariance
        return best_turns(a.waves, b.waves, candidates, wanted.mirror, wanted.upright)

    def align(self, a: Viewed, b: Viewed, view: int) -> Correspondence:
        """Which places of a view were paired, between each row of `a` and the same row of `b`."""
        sides = self._sides(a.features[:, view])
        return correspondence(sides, b.features[:, view], self.fusion.band)

    def _reach(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Lattice points [B,views,200,2] -> the features, and their spread along the first view."""
        aligned, _, _, places, spans, _ = self.fusion
        gains = torch.tensor([view.gain for view in aligned], dtype=torch.float64).to(points.device)
        features = reach(points.flatten(0, 1), places, spans, gains.repeat(len(points)))
        features = features.unflatten(0, points.shape[:2])
        first = features[:, 0].long()  # in integers, the spread is the same on every device
        variance = places * first.square().sum((1, 2)) - first.sum(1).square().sum(1)
        unit = 1 / (places * aligned[0].gain * len(spans) ** 0.5)
        return features, variance.double().sqrt() * unit

    def _sides(self, features: Tensor) -> Tensor:
        both = self.invariance.mirror
        return torch.stack([features, mirrored(features)], 1) if both else features[:, None]
