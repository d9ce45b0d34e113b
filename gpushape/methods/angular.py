"""`apbap`: χ² between angular histograms, summed over scales."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.descriptors.angular import Scale, histograms, mirror_bins
from gpushape.geometry import Shapes
from gpushape.matching.chi2 import paired_chi2, weighted_chi2
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.options import DEFAULT_INVARIANCE, Invariance


@dataclass(frozen=True)
class Histograms(Columns):
    counts: Tensor  # uint8 [B,K]


@dataclass(frozen=True)
class Angular(Method[Histograms]):
    """Each scale's χ² is divided by its standard deviation, which is learned once."""

    scales: tuple[Scale, ...]
    deviations: tuple[float, ...]
    invariance: Invariance = DEFAULT_INVARIANCE
    first_stage = "everything"

    @classmethod
    def of(cls, model: Model, invariance: Invariance) -> Self:
        return cls(model.scales, model.deviations, invariance)

    @property
    def unrelated(self) -> float:  # type: ignore[override]
        return 2.15 * len(self.scales)

    def describe(self, shapes: Shapes) -> Histograms:
        return Histograms(histograms(shapes.lattice(), self.scales))

    def rescore(self, a: Histograms, b: Histograms, candidates: Tensor) -> Tensor:
        weights = self._weights(a.device)
        sides = [paired_chi2(side, b.counts, candidates, weights) for side in self._sides(a)]
        return sides[0].minimum(sides[-1])

    def distances(self, a: Histograms, b: Histograms) -> Tensor:
        weights = self._weights(a.device)
        sides = [weighted_chi2(side, b.counts, weights) for side in self._sides(a)]
        nearer = torch.minimum(sides[0], sides[-1], out=sides[0])
        return nearer.minimum(nearer.T) if b is a else nearer

    def _sides(self, shapes: Histograms) -> list[Tensor]:
        counts = shapes.counts
        if not self.invariance.mirror or not any(scale.bits for scale in self.scales):
            return [counts]
        return [counts, counts[:, torch.tensor(mirror_bins(self.scales), device=counts.device)]]

    def _weights(self, device: torch.device) -> Tensor:
        bins = torch.tensor([scale.bins for scale in self.scales])
        return torch.tensor(self.deviations).reciprocal().repeat_interleave(bins).to(device)
