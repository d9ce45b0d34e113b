"""Shapes that lie far nearer to another class than to their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.index.analysis.audit.census import Census
from gpushape.index.analysis.audit.findings import Finding
from gpushape.index.analysis.audit.kinship import Kinship, nearest_of
from gpushape.index.analysis.audit.strays import Spacing
from gpushape.index.analysis.graph import Graph
from gpushape.index.analysis.labels import StoredLabels

EVIDENCE = 0.3  # tuned on labels swapped at random in MPEG-7, Swedish Leaf and generated shapes
_LEAST_KAPPA = 0.05
_WORTH_RESCORING = 0.1  # by `fast`, which sees less of a contrast than `accurate`


@dataclass(frozen=True)
class Vote:
    """What each shape's neighbours take it for, and how far that can be trusted."""

    names: Sequence[Any]
    classes: Tensor  # int64 [N], as given; shapes without a label form one past the last
    chosen: Tensor  # int64 [N]
    rival: Tensor  # int64 [N]: the best class but its own
    settled: Tensor  # [N]: the share of its neighbours that are taken for their own class

    @classmethod
    def of(cls, graph: Graph, labels: StoredLabels) -> Self:
        classes = torch.from_numpy(labels.classes).to(graph.neighbours.device)
        classes = classes.where(classes >= 0, len(labels.names))
        weights = 1 / torch.arange(2, graph.neighbours.shape[1] + 2, device=classes.device)
        weights /= weights.sum()

        def elect(tile: slice) -> Tensor:
            theirs = classes[graph.neighbours[tile]]  # [n,K]
            shares = ((theirs[:, :, None] == theirs[:, None]) * weights).sum(2)
            shares *= theirs < len(labels.names)
            against = shares.where(theirs != classes[tile, None], 0)
            return theirs.gather(1, torch.stack([shares.argmax(1), against.argmax(1)], 1))

        chosen, rival = map_tiles(elect, len(classes), 8 * len(weights) ** 2, classes.device).T
        chosen = chosen.where(classes < len(labels.names), classes)
        settled = ((chosen == classes)[graph.neighbours] * weights).sum(1)
        return cls(labels.names, classes, chosen, rival, settled)

    def is_telling(self) -> bool:
        """Whether shape says anything about the classes: Cohen's kappa is not near 0."""
        labelled = self.classes < len(self.names)
        given, chosen = self.classes[labelled], self.chosen[labelled]
        chance = self._count(given) @ self._count(chosen) / len(given) ** 2
        return bool((chosen == given).double().mean() - chance > _LEAST_KAPPA * (1 - chance))

    def quiet(self) -> list[Any]:
        """The classes whose shapes are too seldom recognised for any label to be doubted."""
        return list(compress(self.names, (self._recognised() <= EVIDENCE).tolist()))

    @cached_property
    def trust(self) -> Tensor:
        """[N]: near 1 if its class and its rival are told well, here too, and seldom confused."""
        purity = (self._right() / (self._count(self.chosen) - 1).clamp(min=1)).clamp(max=1)
        sizes = self._count(self.classes)
        pairs = self.classes * len(sizes) + self.chosen
        _, pair, alike = pairs.unique(return_inverse=True, return_counts=True)
        confused = (alike[pair] - 1) / (sizes[self.classes] - 1).clamp(min=1)
        trust = self._recognised()[self.classes] * purity[self.rival] * (1 - confused)
        labelled = self.classes.maximum(self.rival) < len(self.names)
        return trust * self.settled * (labelled & (self.chosen != self.classes))

    def _recognised(self) -> Tensor:
        """For each class, the share of its shapes that are taken for it, with one doubter aside."""
        return (self._right() / (self._count(self.classes) - 1).clamp(min=1)).clamp(max=1)

    def _count(self, classes: Tensor) -> Tensor:
        return classes.bincount(minlength=len(self.names) + 1).double()

    def _right(self) -> Tensor:
        return self._count(self.classes[self.chosen == self.classes])


def suspects(graph: Graph, kinship: Kinship, vote: Vote, spacing: Spacing) -> Graph:
    """By codes alone: shapes that may belong to their rival, with their nearest of both classes."""
    distances, rivals = nearest_of(vote.rival, vote.classes[graph.neighbours], graph)
    distances = distances.where(distances.isfinite(), distances[:, :1])
    hope = vote.trust * _contrast(distances, kinship.distances)
    # One that would be an outlier in the rival class too belongs to neither.
    fits = distances.mean(1) <= torch.from_numpy(spacing.fence).to(hope.device)[rivals[:, 0]]
    rows = ((vote.trust > EVIDENCE) & (hope > _WORTH_RESCORING) & fits).nonzero()[:, 0]
    both, apart = torch.cat([rivals, kinship.kin], 1), torch.cat([distances, kinship.distances], 1)
    return replace(graph, neighbours=both, distances=apart).rows(rows.cpu().numpy())


def find_labels(census: Census, vote: Vote, found: Graph) -> Iterator[tuple[int, Finding]]:
    """Judges the `suspects`, once a better method has measured them. Each with its row."""
    names, classes, rival, trust = vote.names, vote.classes, vote.rival, vote.trust
    rows = torch.from_numpy(census.keys.searchsorted(found.keys)).to(classes.device)
    (near, others), (far, _) = (
        nearest_of(side[rows], classes[found.neighbours], found) for side in (rival, classes)
    )
    scores = trust[rows] * _contrast(near, far)
    columns = rows, others[:, 0], classes[rows], rival[rows], scores
    for row, other, own, taken, score in zip(*(c.tolist() for c in columns), strict=True):
        if score > EVIDENCE:
            reason = f"labelled {names[own]}, but shaped like {names[taken]}"
            ids = census.ids[row], census.ids[other]
            yield row, Finding.of("label", *ids, score, reason, names[taken])


def _contrast(near: Tensor, far: Tensor) -> Tensor:
    """Distances [N,KIN] to a rival class and to its own -> 0 if they are alike, and at most 1."""
    return (1 - near.sum(1) / far.sum(1)).nan_to_num(0).clamp(min=0)
