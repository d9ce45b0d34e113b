"""Learning `accurate`'s weights from labelled shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.geometry import Shapes
from gpushape.matching.nearest import code_distances
from gpushape.methods.accurate import Accurate
from gpushape.methods.fusion import Evidence, Weights
from gpushape.methods.validation import average_precisions

KIN = 20  # shapes of its own class that a query is to find
STRANGERS = 100  # the nearest of other classes, which it is to rank behind them
_SHORTLIST = 250
_STEPS, _PACE = 100, 0.05
_LINEAR = ("penalties", "shares", "embedding_share", "gain")  # the distance is linear in these
_SHARES = ("lone_share", "compound_share")  # at most 1
_SHARPNESS = 12.0  # of the soft ranks: a stranger 1/12 farther than a kin counts 1/e
_FIRST = 4  # a query's nearest kin counts this many times, since it decides recognition


@dataclass(frozen=True)
class Trial(Columns):
    """Queries, each with some of its kin and the strangers that it could mistake for them."""

    kin: Tensor  # float32 [Q,K]: how many of its kin each candidate stands for, if it is one
    strangers: Tensor  # bool [Q,K]
    pairs: Evidence  # float32

    @classmethod
    def of(
        cls,
        accurate: Accurate,
        shapes: Shapes,
        classes: Tensor,
        queries: Tensor,
        generator: torch.Generator,
        groups: Tensor | None = None,
    ) -> Self:
        """`queries` are rows of `shapes`. Shapes of a query's own group play no part."""
        groups = torch.arange(len(shapes), device=shapes.device) if groups is None else groups
        strangers = classes[queries, None] != classes
        kin = ~strangers & (groups[queries, None] != groups)
        luck = torch.rand(kin.shape, generator=generator, device=kin.device) + kin
        found = luck.argsort(descending=True)[:, :KIN]

        described = accurate.describe(shapes)
        own = described[queries]
        near = code_distances(own.codes, described.codes).where(strangers, torch.inf)
        near = near.argsort()[:, :_SHORTLIST]
        distances = accurate.rescore(own, described, near)
        near = near.gather(1, distances.where(strangers.gather(1, near), torch.inf).argsort())
        candidates = torch.cat([found, near[:, :STRANGERS]], 1)

        drawn = torch.arange(candidates.shape[1], device=kin.device) < found.shape[1]
        each = (kin.sum(1, keepdim=True) / KIN).clamp(min=1)
        pairs = vars(accurate.evidence(own, described, candidates)).values()
        return cls(
            (kin.gather(1, candidates) & drawn) * each,
            strangers.gather(1, candidates) & ~drawn,
            Evidence(*(column.float() for column in pairs)),
        )

    def precisions(self, weights: Weights) -> Tensor:
        return average_precisions(weights.fuse(self.pairs), self.kin, self.strangers)

    def error(self, weights: Weights) -> Tensor:
        """A smooth stand-in for one minus the mean of `precisions`."""
        distances = weights.fuse(self.pairs)
        order = distances.argsort()
        ahead = self.kin.scatter(1, order, self.kin.gather(1, order).cumsum(1)) - self.kin
        far = (distances + 1e-3).log() * _SHARPNESS
        crowd = far.neg().where(self.strangers, -torch.inf).logsumexp(1, keepdim=True)
        importance = (self.kin > 0) * torch.where(ahead < 0.5, _FIRST, 1)
        return ((far + crowd - ahead.log1p()).sigmoid() * importance).sum() / importance.sum()


def learn_weights(start: Weights, trials: Sequence[Trial], caution: float) -> Weights:
    """Weights that rank kin first in every trial. `caution` holds them near `start`.

    A trial counts by the share of its error that is removed, so easy ones matter too.
    """
    with torch.enable_grad():
        first = _each(start, lambda _, value: trials[0].kin.new_tensor(value))
        changes = {
            (group, name): torch.zeros_like(value, requires_grad=True)
            for group, values in first._asdict().items()
            for name, value in values._asdict().items()
        }

        def changed(key: tuple[str, str], value: Tensor) -> Tensor:
            value = value * changes[key].exp()
            return value.clamp(max=1) if key[1] in _SHARES else value

        optimiser = torch.optim.Adam(changes.values(), _PACE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.1, _STEPS)
        for _ in range(_STEPS):
            weights = _each(first, changed)
            errors = torch.stack([trial.error(weights) for trial in trials])
            drift = sum(change.square().sum() for change in changes.values())
            optimiser.zero_grad()
            ((errors + 0.03).log().mean() + caution * drift).backward()
            optimiser.step()
            schedule.step()

    # Ranks do not show the scale, which radii and thresholds depend on.
    learned = _each(first, lambda key, value: changed(key, value).detach())
    was, now = (torch.cat([w.fuse(t.pairs)[t.strangers] for t in trials]) for w in (start, learned))
    scale = float(was.median() / now.median().clamp(min=1e-9))
    return _each(learned, lambda key, value: _rounded(value * (scale if key[1] in _LINEAR else 1)))


def _each(weights: Weights, function: Callable[[tuple[str, str], Any], Any]) -> Weights:
    return Weights._make(
        values._make(function((group, name), value) for name, value in values._asdict().items())
        for group, values in weights._asdict().items()
    )


def _rounded(value: Tensor) -> float | tuple[float, ...]:
    return tuple(float(f"{v:.3g}") for v in value) if value.ndim else float(f"{value:.3g}")
