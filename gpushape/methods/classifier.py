"""From polls to classes. Cross-validation sets the experts' weights, and so the confidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gpushape.matching.cells import nearest_rows, sample
from gpushape.methods.families import spans
from gpushape.methods.polling import POLLED, Examples, Poll

FOLDS = 10
FALSE_ALARMS = 0.02  # the share of ordinary shapes that are called novel
_TRIALS = 1000  # examples that are held out to calibrate on
_DOUBT = 3.0  # how far the weights are expected to lie from their defaults
_STEADYING = 5  # examples at the general spread that are added to each class
_LEAST_REACH = 1.5  # times a class's usual strangeness, or crowded classes make rare ones novel

# The method's distances from some examples [M] to their own rows [M,K] of the examples.
Between = Callable[[Tensor, Tensor], Tensor]


class Verdicts(NamedTuple):
    slots: Tensor  # int64 [M]: which of the poll's contenders wins
    classes: Tensor  # int64 [M]
    confidence: Tensor  # float32 [M]


@dataclass(frozen=True)
class Judge:
    """A softmax over the classes' weighted scores, and Platt's scaling of the winner's odds."""

    count: int  # of classes
    weights: tuple[float, ...] = (5.0, 1.0, 3.0)
    scaling: tuple[float, ...] = (1.0, 0.0)  # of the log odds: a factor, and a term

    @classmethod
    def fitted(cls, poll: Poll, truth: Tensor, count: int) -> Self:
        """From polls of examples that were held out. Few move it little from the defaults."""
        usual, right = cls(count), poll.classes == truth[:, None]
        weights = _likeliest(poll.scores, right, usual._others(poll), usual.weights, _DOUBT)
        weighted = cls(count, tuple(w + 1e-3 for w in weights))  # even useless experts break ties
        slots, odds = weighted._winners(poll)
        terms = torch.stack([odds, torch.ones_like(odds)], 1)[:, None]
        won = right.gather(1, slots[:, None])
        return replace(weighted, scaling=_likeliest(terms, won, 0, usual.scaling, _DOUBT / 6))

    def __call__(self, poll: Poll) -> Verdicts:
        (slots, odds), (factor, term) = self._winners(poll), self.scaling
        classes = poll.classes.gather(1, slots[:, None])[:, 0]
        return Verdicts(slots, classes, (factor * odds + term).sigmoid())

    def _winners(self, poll: Poll) -> tuple[Tensor, Tensor]:
        """Each poll's best slot, and its log odds against all other classes."""
        logits = (poll.scores * poll.scores.new_tensor(self.weights)).sum(2)
        best, slots = logits.where(poll.classes >= 0, -torch.inf).max(1, keepdim=True)
        rest = logits.scatter(1, slots, -torch.inf).logsumexp(1)
        return slots[:, 0], best[:, 0] - rest.logaddexp(rest.new_tensor(self._others(poll)))

    def _others(self, poll: Poll) -> float:
        """The classes that a poll leaves out, as one logit."""
        others = self.count - poll.classes.shape[1]
        return math.log(others) if others else -math.inf


def _likeliest(
    scores: Tensor, chosen: Tensor, others: float, usual: tuple[float, ...], doubt: float
) -> tuple[float, ...]:
    """The weights [E] of a softmax over scores [M,S,E] and one fixed logit, by a normal prior.

    `chosen` [M,S] marks the right answer. Where it marks none, the fixed logit's is right.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    x, fixed = scores.double().cpu().numpy(), np.full((len(scores), 1), others)
    right = x[chosen.cpu().numpy()].sum(0)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, shift = x @ weights, (weights - usual) / doubt
        totals = logsumexp(np.hstack([logits, fixed]), 1, keepdims=True)
        expected = np.einsum("ms,mse->e", np.exp(logits - totals), x)
        return totals.sum() - right @ weights + shift @ shift / 2, expected - right + shift / doubt

    bounds = [(0 if weight else None, None) for weight in usual]  # none may change its sign
    return tuple(minimize(loss, usual, jac=True, bounds=bounds).x.tolist())


@dataclass(frozen=True)
class Classifier:
    examples: Examples
    judge: Judge
    reach: Tensor  # float32 [classes]: by its nearest example's class, a stranger shape is novel
    trials: int = 0  # examples that the judge was fitted to

    @classmethod
    def trained(cls, examples: Examples, groups: Tensor, between: Between) -> Self:
        """Those of one of `groups` [N] are held out together, since they give each other away."""
        classes, count = examples.classes, int(examples.classes.max()) + 1
        folds = folds_of(classes, groups)
        if not folds.any():  # one group leaves nothing to test against
            reach = torch.full((count,), torch.inf, device=classes.device)
            return cls(examples, Judge(count), reach)
        # A class that lies in one fold cannot be found while that is held out, as it can in use.
        # But where groups are scenes of many classes, such failures stand for the unseen classes.
        fair = spans(classes, folds) > 1
        fair |= (spans(groups, classes) > 1) & fair.any()
        tried = (fair if fair.any() else ~fair).nonzero()[:, 0]
        tried = tried[sample(len(tried), _TRIALS).to(tried.device)]
        poll, truth = held_out(examples, folds, tried, between), classes[tried]
        judge = Judge.fitted(poll[fair[tried]], truth[fair[tried]], count)
        reach = _reach(poll.strangeness, classes[poll.nearest[:, 0]], truth, count)
        return cls(examples, judge, reach, int(fair[tried].sum()))

    def __call__(self, poll: Poll) -> tuple[Verdicts, Tensor]:
        """Also which queries are novel. Their confidence fades as they lie farther out."""
        reach = self.reach[self.examples.classes[poll.nearest[:, 0]]]
        verdicts, novel = self.judge(poll), poll.strangeness > reach
        fading = (reach / poll.strangeness).square().where(novel, 1)
        return verdicts._replace(confidence=verdicts.confidence * fading), novel


def _reach(strangeness: Tensor, classes: Tensor, truth: Tensor, count: int) -> Tensor:
    """From held-out shapes' strangeness [M], their nearest examples' classes, and their own.

    Loose classes reach farther than tight ones, by the root of their spread.
    """
    ease = 0.1 * strangeness.mean() + 1e-6  # so that near copies are no outliers
    logs = (strangeness + ease).log()
    sums = logs.new_zeros(count).index_add_(0, classes, logs - logs.mean())
    spread = sums / (classes.bincount(minlength=count) + _STEADYING) / 2
    rank = min(len(logs), math.ceil((1 - FALSE_ALARMS) * (len(logs) + 1)))
    reach = ((logs - spread[classes]).kthvalue(rank).values + spread).exp() - ease
    own = classes == truth
    usual = torch.zeros_like(reach).scatter_reduce_(
        0, classes[own], strangeness[own], "mean", include_self=False
    )
    return reach.maximum(_LEAST_REACH * usual)


def cross_validated(examples: Examples, groups: Tensor, between: Between) -> Verdicts:
    """Every example, classified by the other folds. Its own plays no part in the weights either."""
    classes, count = examples.classes, int(examples.classes.max()) + 1
    folds, everyone = folds_of(classes, groups), torch.arange(len(classes), device=classes.device)
    poll = held_out(examples, folds, everyone, between)
    parts = [
        Judge.fitted(poll[folds != fold], classes[folds != fold], count)(poll[folds == fold])
        for fold in folds.unique()
    ]
    back = folds.argsort(stable=True).argsort()
    return Verdicts(*(torch.cat(column)[back] for column in zip(*parts, strict=True)))


def folds_of(classes: Tensor, groups: Tensor) -> Tensor:
    """int64 [N]: the groups are shuffled, and dealt out class by class."""
    groups = groups.unique(return_inverse=True)[1]
    dealt = sample(count := int(groups.max()) + 1, count).to(groups.device)
    leading = classes.new_zeros(count).scatter_reduce_(0, groups, classes, "amax")
    return (dealt[leading[dealt].argsort(stable=True)].argsort() % FOLDS)[groups]


def held_out(examples: Examples, folds: Tensor, tried: Tensor, between: Between) -> Poll:
    """Polls of the examples `tried` [M], each among the folds that it is not in."""
    polls, traits = [], examples.traits
    for fold in folds[tried].unique():
        rows, rest = tried[folds[tried] == fold], (folds != fold).nonzero()[:, 0]
        near = rest[nearest_rows(traits.codes[rows], traits.codes[rest], POLLED)[1]]
        polls.append(examples.poll(traits[rows], near, partial(between, rows)))
    return Poll.cat(polls)[folds[tried].argsort(stable=True).argsort()]
