"""A shortlist that grows until no better match is likely to be left out.

The codes give each query a pool of candidates, far too many to re-score. The nearest are scored
first. A regression on those then tells, from its code and margin, how far away each of the others
will be, and so which to score next and whether to go on.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.descriptors.projection import CODE_SCALE, to_int8
from gpushape.index.searching.rescore import Descriptions, rescore
from gpushape.index.searching.scan import Ranking
from gpushape.index.storage.gallery import Gallery
from gpushape.matching.nearest import paired_code_distances
from gpushape.methods import Model
from gpushape.methods.fast import Fast

FIRST = 100  # candidates in the first round; each later one doubles their number
WHOLE = 256  # a pool this small is not worth choosing from
MISSES = 0.002  # the search ends when it expects to have missed this share of the matches
_POOL = 16  # times the square root of the gallery's size
_SLOPE = 0.6  # distances grow as about this power of the codes'
_RIDGE = 0.5
_MARGIN_GAIN = 3  # so that the ridge hardly holds back the margin's coefficient


def pool_size(first: int, total: int) -> int:
    return min(max(8 * first, int(_POOL * total**0.5)), total)


@dataclass(frozen=True)
class Shortlist:
    gallery: Gallery
    coder: Fast
    model: Model
    descriptions: Descriptions
    pool: Ranking  # [M,P], by the codes

    def scored(self, first: int, k: int, keep: bool) -> Ranking:
        """Candidates for the best `k`, in no order. Shorter lists are filled up with inf."""
        keys, width = self.pool.keys, self.pool.keys.shape[1]
        if width <= max(first, WHOLE):
            return Ranking(rescore(self.descriptions, keys, keep), keys)
        distances, margins = torch.full_like(self.pool.distances, torch.inf), self._margins()
        asking = torch.arange(len(keys), device=keys.device)
        chosen, count = torch.arange(first, device=keys.device).expand(len(keys), -1), 0
        most = min(max(4 * first, width // 4), width)
        while len(asking):
            cells = asking[:, None], chosen
            distances[cells] = rescore(self.descriptions, keys[cells], keep, asking)
            if (count := count + chosen.shape[1]) >= most:
                break
            chances = self._log_chances(asking, distances, margins, count, k)
            unsure = chances.logsumexp(1) > math.log(MISSES * k)
            asking, chosen = asking[unsure], chances[unsure].topk(min(count, most - count)).indices
        distances, chosen = distances.topk(count, largest=False, sorted=False)
        return Ranking(distances, keys.gather(1, chosen))

    def _margins(self) -> Tensor:
        """[M,P]: from 0 for equal margins, to 1 for unrelated ones."""
        keys, project = self.pool.keys, self.model.margin
        if project is None or (own := self.descriptions.queries.margin) is None:
            return torch.zeros_like(self.pool.distances)

        def compare(tile: slice) -> Tensor:
            distinct, places = keys[tile].unique(return_inverse=True)
            theirs = self.gallery.gather(distinct, lambda segment: segment.stored.shapes.margin)
            a, b = to_int8(project(own[tile])), to_int8(project(theirs))
            return paired_code_distances(a, b, places)

        apart = map_tiles(compare, len(keys), 2048 * keys.shape[1], keys.device)
        return apart.div_(self.model.weights.margin.cap).clamp_(max=1)

    def _log_chances(
        self, asking: Tensor, distances: Tensor, margins: Tensor, count: int, k: int
    ) -> Tensor:
        """For some queries, that each unscored candidate beats the k-th of the `count` scored."""

        def judge(tile: slice) -> Tensor:
            rows = asking[tile]
            distinct, places = self.pool.keys[rows].unique(return_inverse=True)
            codes = self.gallery.gather(distinct, lambda segment: segment.codes(self.coder))
            margin = margins[rows, :, None] * (_MARGIN_GAIN * CODE_SCALE)
            features = torch.cat([codes[places], margin], 2).mul_(1 / CODE_SCALE)
            known, scored = distances[rows].topk(count, largest=False)
            trend = _SLOPE * _logarithms(self.pool.distances[rows], count)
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
    ridge = _RIDGE * torch.eye(gram.shape[1]).to(gram)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + ridge))
    slopes = inverse @ (x.mT @ y)
    # What is left unexplained, allowing for the freedom that the fit has used.
    used = (inverse * gram).sum((1, 2))[:, None] / x.shape[1]
    error = (y - x @ slopes).square().mean(1).sqrt() / (1 - used)
    with torch.autocast(features.device.type, enabled=False):
        expected = torch.baddbmm((mean - centre @ slopes).float(), features, slopes.float())
    return expected[..., 0], error.float() + 1e-6
