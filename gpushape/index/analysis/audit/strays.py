"""Shapes that lie far from all others of their class."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from gpushape.index.analysis.audit.census import Census, Peers
from gpushape.index.analysis.audit.findings import Finding
from gpushape.index.analysis.audit.kinship import KIN, Kinship
from gpushape.index.analysis.graph import Graph

_SPREADS = 3  # Tukey's fence for "far out": this many interquartile ranges above the upper quartile
_LEAST_GAP = 0.25  # a class of near copies has no spread, and a mere variant is no outlier
_FEWEST_PIXELS = 50  # the outline of a smaller mask shows its pixels more than its object


class Spacing(NamedTuple):
    """For each shape. One without a class of some size is measured against all others."""

    distance: np.ndarray  # the mean to its nearest kin
    fence: np.ndarray  # the most that is usual among those
    nearest: np.ndarray  # a row

    @classmethod
    def of(cls, peers: Peers, graph: Graph, kinship: Kinship) -> Self:
        def among(peers: Peers, distances: Tensor, rows: Tensor) -> list[np.ndarray]:
            mean = distances[:, :KIN].mean(1).nan_to_num(posinf=0).cpu().numpy()
            lower, upper = peers.quantile(mean, 0.25), peers.quantile(mean, 0.75)
            fence = upper + (_SPREADS * (upper - lower)).clip(_LEAST_GAP)
            return [mean, fence, rows[:, 0].cpu().numpy()]

        own = among(peers, kinship.distances, kinship.kin)
        whole = among(Peers(np.full_like(peers.classes, -1)), graph.distances, graph.neighbours)
        return cls(*(np.where(peers.classes >= 0, *pair) for pair in zip(own, whole, strict=True)))


def find_strays(
    census: Census, peers: Peers, spacing: Spacing, names: Sequence[Any]
) -> Iterator[tuple[int, Finding]]:
    """Each with its row."""
    distance, fence, nearest = spacing
    coarse = census.pixelated & (census.area < _FEWEST_PIXELS)
    for row in np.flatnonzero((distance > fence) & ~census.crowd & ~coarse).tolist():
        kind = names[peers.classes[row]] if peers.classes[row] >= 0 else "shape"
        score = 0.2 + 0.6 * float(1 - fence[row] / distance[row])
        ids = census.ids[row], census.ids[nearest[row]]
        yield row, Finding.of("outlier", *ids, score, f"unlike every other {kind}")
