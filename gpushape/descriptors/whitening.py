"""Learning the outline's projection: shrink what varies within a kind of shape, keep the rest."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from gpushape.compute.tiling import map_rows
from gpushape.descriptors.angular import Scale, first_bins, mirror_bins
from gpushape.descriptors.outline import VIEW_BYTES, OutlineEmbedding, root_histograms
from gpushape.descriptors.projection import DIMENSIONS, Projection
from gpushape.descriptors.views import views
from gpushape.geometry.contours import POINTS
from gpushape.geometry.generate import vary
from gpushape.geometry.lattice import to_lattice

RIDGE = 1.5  # added to the variance within a kind, in units of its mean
KIN_WEIGHT = 1.5  # of the differences between shapes of a kind, beside those between variations
FLATTENING = 0.1  # each axis is divided by this power of its variance
_SPARE, _ROUNDS = 2, 5  # subspace iteration follows this many times the axes wanted, so long


class Scatter(NamedTuple):
    """Statistics of features that do not tell mirror images apart."""

    mean: Tensor  # [F]
    total: Tensor  # [F,F]: second moments about zero
    within: Tensor  # [F,F]: the covariance within a kind

    def blend(self, other: Self, share: float) -> Self:
        return type(self)(*(a.lerp(b, share) for a, b in zip(self, other, strict=True)))


class Whitening:
    def __init__(self, names: tuple[str, ...], scales: tuple[Scale, ...], device: torch.device):
        self.names, self.scales = names, scales
        starts = torch.arange(len(names))[:, None] * first_bins(scales)[-1]
        mirror = (starts + torch.tensor(mirror_bins(scales))).flatten().to(device)
        # A bin and its mirror image share one feature, whose scale keeps lengths unchanged.
        lower = mirror.minimum(torch.arange(len(mirror), device=device))
        _, self._feature, sharing = lower.unique(return_inverse=True, return_counts=True)
        self._weight = sharing.float().rsqrt()

    def features(self, points: Tensor) -> Tensor:
        """Lattice points [B,200,2] -> float32 [B,F]."""

        def fold(tile: Tensor) -> Tensor:
            roots = root_histograms(views(tile, self.names), self.scales).float()
            folded = roots.new_zeros(len(roots), len(self._weight))
            return folded.index_add_(1, self._feature, roots) * self._weight

        return map_rows(fold, points, VIEW_BYTES * len(self.names))

    def variations(self, outlines: Tensor, copies: int, generator: torch.Generator) -> Scatter:
        """The scatter of random variations of outlines [B,P,2], each outline being a kind."""
        varied = [to_lattice(vary(outlines, generator), POINTS) for _ in range(copies)]
        features = torch.stack([self.features(points) for points in varied])  # [copies,B,F]
        within = second_moments(features - features.mean(0)) * copies / (copies - 1)
        return Scatter(features.mean((0, 1)), second_moments(features), within)

    def solve(self, scatter: Scatter, generator: torch.Generator) -> OutlineEmbedding:
        rows, mean = learn_rows(scatter, RIDGE, generator) * self._weight, scatter.mean.double()
        rows = (rows * (127 / rows.abs().max())).round()
        matrix, centre = rows[:, self._feature], (rows / self._weight @ mean).round()
        learned = Projection(matrix.to("cpu", torch.int8), centre.int().cpu())
        return OutlineEmbedding(self.names, self.scales, learned)


def learn_rows(scatter: Scatter, ridge: float, generator: torch.Generator) -> Tensor:
    """A projection's rows, float64 [DIMENSIONS,F]."""
    mean, total, within = scatter
    variances, axes = leading_axes(within, total - mean.outer(mean), ridge, DIMENSIONS)
    return evened((axes * variances.clamp(min=1e-6)[:, None] ** -FLATTENING).double(), generator)


def leading_axes(within: Tensor, total: Tensor, ridge: float, count: int) -> tuple[Tensor, Tensor]:
    """Where `total` most exceeds `within` [...,F,F]: variances [...,count], and axes as rows.

    Of thousands of axes, subspace iteration finds the first few far sooner than all can be found.
    """
    lower, identity = _factor(within, ridge)

    def unwhitened(basis: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(lower.mT, basis, upper=True)

    with torch.autocast(total.device.type, enabled=False):
        basis = identity[:, :: max(1, len(identity) // (_SPARE * count))]
        for _ in range(_ROUNDS if basis.shape != identity.shape else 0):
            spread = torch.linalg.solve_triangular(lower, total @ unwhitened(basis), upper=False)
            basis = torch.linalg.qr(spread).Q
        axes = unwhitened(basis)
        variances, mixes = torch.linalg.eigh(axes.mT @ total @ axes)
        return variances.flip(-1)[..., :count], (axes @ mixes.flip(-1)[..., :count]).mT


def whitening(within: Tensor, ridge: float) -> Tensor:
    """Covariances [...,F,F] -> the maps that make them the identity, once a ridge is added."""
    return torch.linalg.solve_triangular(*_factor(within, ridge), upper=False)


def _factor(within: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    identity = torch.eye(within.shape[-1]).to(within)
    within = within + identity * (ridge * within.diagonal(dim1=-2, dim2=-1).mean() + 1e-6)
    return torch.linalg.cholesky(within), identity


def evened(rows: Tensor, generator: torch.Generator) -> Tensor:
    """A random rotation evens out the axes [D,F], so that eight bits are enough for each."""
    noise = rows.new_empty(len(rows), len(rows)).normal_(generator=generator)
    return torch.linalg.qr(noise).Q @ rows


def second_moments(rows: Tensor) -> Tensor:
    """[...,F] -> [F,F]."""
    flat = rows.flatten(0, -2)
    with torch.autocast(flat.device.type, enabled=False):
        return flat.T @ flat / max(len(flat), 1)
