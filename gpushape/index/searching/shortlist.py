"""A shortlist that grows until no better match is likely to be left out.

The codes give each query a pool of candidates, far too many to re-score. The nearest by code and
margin are scored first. A regression on those then tells how far away each of the others will be,
and so which to score next and whether to go on.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import map_tiles
from gpushape.descriptors.margin import margin_codes
from gpushape.descriptors.projection import CODE_SCALE
from gpushape.geometry import Shapes
from gpushape.index.searching.scan import Ranking
from gpushape.index.storage.gallery import Gallery
from gpushape.methods import Model
from gpushape.methods.fast import Fast

FIRST = 64  # candidates in the first round, and at least in each later one
WHOLE = 256  # a pool this small is not worth choosing from
MISSES = 0.003  # the search ends when it expects to have missed this share of the matches
_POOL = 16  # times the square root of the gallery's size
_SLOPE = 0.85  # distances grow as about this power of the codes'
_RIDGE = 0.5
_TREND_GAIN = 2  # so that the ridge hardly holds back what corrects the trend


def pool_size(first: int, total: int) -> int:
    return min(max(12 * first, int(_POOL * total**0.5)), total)


@dataclass(frozen=True)
class Pool(Columns):
    """What is known of each query's candidates before they are scored."""

    keys: Tensor  # int64 [M,P]
    codes: Tensor  # int8 [M,P,D]
    trends: Tensor  # [M,P,2]: what the codes and the margins add to a distance's logarithm

    @classmethod
    def of(
        cls, nearest: Ranking, queries: Shapes, gallery: Gallery, coder: Fast, model: Model | None
    ) -> Self:
        """Without a `model`, margins play no part."""
        distinct, places = nearest.keys.unique(return_inverse=True)
        codes = gallery.gather(distinct, lambda segment: segment.codes(coder))
        codes = codes.index_select(0, places.flatten()).unflatten(0, places.shape)
        trend = _SLOPE * _logarithms(nearest.distances, FIRST)
        factors = torch.ones_like(trend)
        if model and model.margin and queries.margin is not None:
            own, sharpness = margin_codes(queries, model.margin)
            theirs = gallery.gather(distinct, lambda segment: segment.stored.shapes.margin)
            apart = 1 - model.margin.cosines(own, theirs, places)
            factors = model.weights.margin.at(apart, sharpness[:, None].float())
        return cls(nearest.keys, codes, torch.stack([trend, factors.log()], 2))

    def shortlist(self, score: Callable[[Tensor, Tensor], Tensor], first: int, k: int) -> Ranking:
        """Candidates for the best `k`, in no order. Shorter lists are filled up with inf.

        `score` takes some queries' numbers [m] and their keys [m,n], and gives the distances.
        """
        keys, width = self.keys, self.keys.shape[1]
        distances = torch.full_like(self.trends[..., 0], torch.inf)
        asking = torch.arange(len(keys), device=keys.device)
        expected, count = self.trends.sum(2), 0
        expected[:, :k] = -torch.inf  # so that, of many copies, the earliest are found
        chosen = expected.topk(first, largest=False, sorted=False).indices
        most = min(max(6 * first, width // 4), width)
        while len(asking):
            cells = asking[:, None], chosen
            distances[cells] = score(asking, keys[cells])
            if (count := count + chosen.shape[1]) >= most:
                break
            chances = self._log_chances(asking, distances, count, k)
            unsure = chances.logsumexp(1) > math.log(MISSES * k)
            more = min(-(-count // (2 * FIRST)) * FIRST, most - count)
            asking, chosen = asking[unsure], chances[unsure].topk(more, sorted=False).indices
        distances, chosen = distances.topk(count, largest=False, sorted=False)
        return Ranking(distances, keys.gather(1, chosen))

    def _log_chances(self, asking: Tensor, distances: Tensor, count: int, k: int) -> Tensor:
        """For some queries, that each unscored candidate beats the k-th of the `count` scored."""

        def judge(tile: slice) -> Tensor:
            rows = asking[tile]
            trends, trend = self.trends[rows], self.trends[rows].sum(2)
            features = torch.cat([self.codes[rows], trends * (_TREND_GAIN * CODE_SCALE)], 2)
            known, scored = distances[rows].topk(count, largest=False)
            targets = _logarithms(known, count)
            expected, error = _regress(features, scored, targets - trend.gather(1, scored))
            chances = torch.special.log_ndtr((targets[:, k - 1, None] - trend - expected) / error)
            chances = chances.clamp_(min=-1e30).masked_fill_(known[:, k - 1, None] == 0, -1e30)
            return chances.scatter_(1, scored, -torch.inf)

        return map_tiles(judge, len(asking), 1536 * distances.shape[1], asking.device)


def _logarithms(ascending: Tensor, count: int) -> Tensor:
    """Eased by a share of the median of the first `count`, so that copies are no outliers."""
    return (ascending + (0.1 * ascending[:, count // 2, None] + 1e-6)).log_()


def _regress(features: Tensor, known: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge regression on the rows `known` [M,n] of [M,P,F] -> predictions [M,P], errors [M,1]."""
    x, y = features.take_along_dim(known[..., None], 1).double(), targets[..., None].double()
    centre, mean = x.mean(1, keepdim=True), y.mean(1, keepdim=True)
    x, y = x - centre, y - mean
    gram = x.mT @ x
    ridge = _RIDGE * CODE_SCALE**2 * torch.eye(gram.shape[1]).to(gram)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + ridge))
    slopes = inverse @ (x.mT @ y)
    # What is left unexplained, allowing for the freedom that the fit has used.
    used = (inverse * gram).sum((1, 2))[:, None] / x.shape[1]
    error = (y - x @ slopes).square().mean(1).sqrt() / (1 - used)
    with torch.autocast(features.device.type, enabled=False):
        expected = torch.baddbmm((mean - centre @ slopes).float(), features, slopes.float())
    return expected[..., 0], error.float() + 1e-6
