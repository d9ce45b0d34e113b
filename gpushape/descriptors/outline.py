"""The main ring's embedding: AP/BAP histograms of a few views, projected to a unit vector."""

from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.descriptors.angular import Scale, histograms
from gpushape.descriptors.projection import Projection
from gpushape.descriptors.views import views

_ROOT_SCALE = 9  # √200 times this fits int8
VIEW_BYTES = 1 << 14  # working memory for one view of one shape


class OutlineEmbedding(NamedTuple):
    views: tuple[str, ...]
    scales: tuple[Scale, ...]
    projection: Projection  # equal for a bin and its mirror image

    def embed(self, points: Tensor) -> Tensor:
        """Lattice points [B,200,2] -> unit vectors float64 [B,D]."""
        return self.project(views(points, self.views))

    def project(self, viewed: list[Tensor]) -> Tensor:
        """The same, from each view's lattice points."""
        return self.projection(root_histograms(viewed, self.scales))


def root_histograms(viewed: list[Tensor], scales: tuple[Scale, ...]) -> Tensor:
    """int8 [B,F]. Square roots turn χ² into something close to a Euclidean distance."""
    counts = histograms(torch.stack(viewed, 1).flatten(0, 1), scales)
    # On some CPUs, `sqrt` is several times slower than this.
    roots = counts.float().rsqrt_().reciprocal_().mul_(_ROOT_SCALE).round_().to(torch.int8)
    return roots.view(len(viewed[0]), len(viewed) * counts.shape[1])
