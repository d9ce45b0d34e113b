"""`apbap`: χ² between angular histograms, summed over scales."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpushape.descriptors.angular import Scale, histograms, mirror_bins
from gpushape.geometry.lattice import lattice_points
from gpushape.matching.chi2 import paired_chi2, weighted_chi2
from gpushape.methods.method import Descriptors, Method


@dataclass(frozen=True)
class Angular(Method):
    """Each scale's χ² is divided by its standard deviation, which is learned once."""

    scales: tuple[Scale, ...]
    deviations: tuple[float, ...]
    mirror: bool = True

    def describe(self, steps: Tensor) -> Descriptors:
        return Descriptors(histograms(lattice_points(steps), self.scales))

    def rescore(self, a: Descriptors, b: Descriptors, candidates: Tensor) -> Tensor:
        weights = self._weights(a.device)
        sides = [paired_chi2(side, b.parts[0], candidates, weights) for side in self._sides(a)]
        return sides[0].minimum(sides[-1])

    def distances(self, a: Descriptors, b: Descriptors) -> Tensor:
        weights = self._weights(a.device)
        sides = [weighted_chi2(side, b.parts[0], weights) for side in self._sides(a)]
        nearer = torch.minimum(sides[0], sides[-1], out=sides[0])
        return nearer.minimum(nearer.T) if b is a else nearer

    def _sides(self, shapes: Descriptors) -> list[Tensor]:
        (counts,) = shapes.parts
        if not self.mirror or not any(scale.bits for scale in self.scales):
            return [counts]
        return [counts, counts[:, torch.tensor(mirror_bins(self.scales), device=counts.device)]]

    def _weights(self, device: torch.device) -> Tensor:
        bins = torch.tensor([scale.bins for scale in self.scales])
        return torch.tensor(self.deviations).reciprocal().repeat_interleave(bins).to(device)
