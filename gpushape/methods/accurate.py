"""`accurate`: the main rings aligned over several views, fused with fields and margins."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import parallel_tiles
from gpushape.descriptors.embedding import Embedding
from gpushape.descriptors.margin import margin_codes
from gpushape.descriptors.outline import VIEW_BYTES
from gpushape.descriptors.projection import to_int8
from gpushape.descriptors.reach import mirrored, reach
from gpushape.descriptors.spectrum import SPECTRUM_SCALE, Spectra
from gpushape.descriptors.views import views
from gpushape.geometry import Shapes
from gpushape.matching.alignment import FULL_GAIN, Correspondence, best_gains, correspondence
from gpushape.matching.nearest import paired_code_distances
from gpushape.matching.turns import TurnMatch, best_turns
from gpushape.methods.fusion import Evidence
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.options import Invariance


@dataclass(frozen=True)
class Viewed(Columns):
    features: Tensor  # int8 [B,views,places,F]
    detail: Tensor  # float64 [B]
    codes: Tensor  # int8 [B,D]
    waves: Tensor  # int8 [B,harmonics,channels,2]: the spectrum, upright if that is asked for
    compound: Tensor  # float64 [B]
    margin: Tensor  # int8 [B,80]
    sharpness: Tensor  # float64 [B]


@dataclass(frozen=True)
class Accurate(Method[Viewed]):
    model: Model
    invariance: Invariance
    unrelated = 1.1

    @property
    def sees(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("rings", "pose", "margin") if self.model.format > 1 else ()

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return embedding == self.model.embedding

    def describe(self, shapes: Shapes) -> Viewed:
        shapes = shapes.outer() if self.invariance.outer_only or not self.sees else shapes
        aligned, embedding = self.model.aligning.views, self.model.embedding
        names = aligned + embedding.outline.views * (shapes.codes is None)

        def describe_tile(tile: slice) -> Viewed:
            some = shapes[tile]
            viewed, spectra = views(some.lattice(), names), Spectra.of(some, embedding.filters)
            if some.codes is None:  # the embedding shares some of the views
                vectors = embedding.blended(
                    embedding.outline.project(viewed[len(aligned) :]), spectra
                )
            codes = to_int8(vectors) if some.codes is None else some.codes.form
            waves = spectra.upright(some.frame) if self.invariance.upright else spectra.waves
            reached = self._reach(torch.stack(viewed[: len(aligned)], 1))
            field = to_int8(waves, SPECTRUM_SCALE), spectra.compound
            return Viewed(*reached, codes, *field, *margin_codes(some, self.model.margin))

        item_bytes = VIEW_BYTES * len(names)
        return Viewed.cat(parallel_tiles(describe_tile, len(shapes), item_bytes, shapes.device))

    def rescore(self, a: Viewed, b: Viewed, candidates: Tensor) -> Tensor:
        pairs = self.evidence(a, b, candidates)
        return self.model.weights.fuse(pairs, self.invariance.upright).float()

    def evidence(self, a: Viewed, b: Viewed, candidates: Tensor) -> Evidence:
        fast = paired_code_distances(a.codes, b.codes, candidates).double()
        return Evidence(
            costs=self._view_costs(a, b, candidates),
            fast=fast,
            detail=(a.detail[:, None] + b.detail[candidates]) / 2,
            field=self.turns(a, b, candidates).distance if self.sees else torch.zeros_like(fast),
            compound=(a.compound[:, None] + b.compound[candidates]) / 2,
            margin=paired_code_distances(a.margin, b.margin, candidates).double(),
            sharpness=a.sharpness[:, None].minimum(b.sharpness[candidates]),
        )

    def turns(self, a: Viewed, b: Viewed, candidates: Tensor) -> TurnMatch:
        wanted = self.invariance
        return best_turns(a.waves, b.waves, candidates, wanted.mirror, wanted.upright)

    def align(self, a: Viewed, b: Viewed, view: int) -> Correspondence:
        """Which places of a view were paired, between each row of `a` and the same row of `b`."""
        sides = self._sides(a.features[:, view])
        return correspondence(sides, b.features[:, view], self.model.aligning.band)

    def _view_costs(self, a: Viewed, b: Viewed, candidates: Tensor) -> Tensor:
        count, aligning = a.features.shape[1], self.model.aligning
        rows = candidates * count + torch.arange(count, device=a.device)[:, None, None]
        queries = self._sides(a.features.transpose(0, 1).flatten(0, 1))
        gains = best_gains(queries, b.features.flatten(0, 1), rows.flatten(0, 1), aligning.band)
        full = FULL_GAIN * aligning.places
        return (full - gains).view(rows.shape).permute(1, 2, 0).double() * (1 / full)

    def _reach(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Lattice points [B,views,200,2] -> the features, and their spread along the first view."""
        _, gains, places, spans, _ = self.model.aligning
        each = torch.tensor(gains, dtype=torch.float64).to(points.device).repeat(len(points))
        features = reach(points.flatten(0, 1), places, spans, each)
        features = features.unflatten(0, points.shape[:2])
        first = features[:, 0].float()  # these sums are exact, and so the same on every device
        sums, squares = first.sum(1).long(), first.square_().sum(1).long()
        variance = (places * squares - sums * sums).sum(1)
        unit = 1 / (places * gains[0] * len(spans) ** 0.5)
        return features, variance.double().sqrt() * unit

    def _sides(self, features: Tensor) -> Tensor:
        both = self.invariance.mirror
        return torch.stack([features, mirrored(features)], 1) if both else features[:, None]
