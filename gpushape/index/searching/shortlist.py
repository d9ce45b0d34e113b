"""A shortlist that grows until no better match is likely to be left out.

The most promising of a query's pool are scored first. A regression on those then tells how far away
each of the others will be, and so which to score next and whether to go on.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gpushape.compute.products import batched_inner_products
from gpushape.descriptors.projection import CODE_SCALE, to_int8
from gpushape.index.searching.pool import Pool, logarithms
from gpushape.index.searching.scan import Ranking

FIRST = 64  # candidates in the first round, and at least in each later one
WHOLE = 256  # a pool this small is not worth choosing from
MISSES = 0.0015  # the search ends when it expects to have missed this share of the matches
_CROWDED = 5000  # in a larger pool the chances are too low, and less is tolerated in proportion
_RIDGE = 0.5
_TREND_GAIN = 2  # so that the ridge hardly holds back what corrects the trends


def shortlist(pool: Pool, score: Callable[[Tensor, Tensor], Tensor], first: int, k: int) -> Ranking:
    """Candidates for the best `k`, in no order. Shorter lists are filled up with inf.

    `score` takes some queries' numbers [m] and their keys [m,n], and gives the distances.
    """
    keys, width = pool.keys, pool.keys.shape[1]
    expected, count = pool.trends.sum(2), 0
    distances = torch.full_like(expected, torch.inf)
    expected[:, :k] = -torch.inf  # so that, of many copies, the earliest are found
    asking = torch.arange(len(keys), device=keys.device)
    chosen = expected.topk(first, largest=False, sorted=False).indices
    most = min(max(6 * first, width // 4), width)
    while len(asking):
        cells = asking[:, None], chosen
        distances[cells] = score(asking, keys[cells])
        if (count := count + chosen.shape[1]) >= most:
            break
        chances = _log_chances(pool, distances[asking], count, k)
        unsure = chances.logsumexp(1) > math.log(MISSES * k * min(1, _CROWDED / width))
        more = min(-(-count // (2 * FIRST)) * FIRST, most - count)
        asking, chosen = asking[unsure], chances[unsure].topk(more, sorted=False).indices
        pool = pool if len(asking) == len(unsure) else pool[unsure]
    distances, chosen = distances.topk(count, largest=False, sorted=False)
    return Ranking(distances, keys.gather(1, chosen))


def _log_chances(pool: Pool, distances: Tensor, count: int, k: int) -> Tensor:
    """That each unscored candidate beats the k-th of the `count` scored: [M,P]."""
    known, scored = distances.topk(count, largest=False)
    targets, trend = logarithms(known, known[:, count // 2]), pool.trends.sum(2)
    expected, error = _regress(pool, scored, targets - trend.gather(1, scored))
    chances = torch.special.log_ndtr((targets[:, k - 1, None] - trend - expected) / error)
    chances = chances.clamp_(min=-1e30).masked_fill_(known[:, k - 1, None] == 0, -1e30)
    return chances.scatter_(1, scored, -torch.inf)


def _regress(pool: Pool, known: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Ridge regression on the candidates `known` [M,n] -> predictions [M,P], errors [M,1]."""
    rows = torch.arange(len(known), device=known.device)[:, None], known
    x = torch.cat([pool.codes[rows] / CODE_SCALE, pool.trends[rows] * _TREND_GAIN], 2).double()
    y = targets[..., None].double()
    centre, mean = x.mean(1, keepdim=True), y.mean(1, keepdim=True)
    x, y = x - centre, y - mean
    gram = x.mT @ x
    ridge = _RIDGE * torch.eye(gram.shape[1]).to(gram)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram + ridge))
    slopes = inverse @ (x.mT @ y)
    # What is left unexplained, allowing for the freedom that the fit has used.
    used = (inverse * gram).sum((1, 2))[:, None] / x.shape[1]
    error = (y - x @ slopes).square().mean(1).sqrt() / (1 - used)

    of_codes, of_trends = slopes.mT.float().tensor_split([pool.codes.shape[2]], 2)
    unit = of_codes.abs().amax(2, keepdim=True).clamp(min=1e-30) / 127
    products = batched_inner_products(to_int8(of_codes / unit, 1), pool.codes) * unit
    expected = products[:, 0] / CODE_SCALE + (pool.trends * of_trends).sum(2) * _TREND_GAIN
    return expected + (mean - centre @ slopes)[:, 0].float(), error.float() + 1e-6
