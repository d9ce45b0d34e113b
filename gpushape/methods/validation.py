"""Whether what a fit has learned holds for shapes that it did not learn from."""

from collections.abc import Callable

import torch
from torch import Tensor

FOLDS = 3
SHOWN = 2  # standard errors by which a gain must exceed 0
DECIDED = 4  # standard errors, either way, after which further folds are spared


def shows_gain(gains: Callable[[Tensor], Tensor], count: int, generator: torch.Generator) -> bool:
    """Cross-validates a lesson on `count` shapes.

    `gains` learns without the shapes that it is given, bool [count], and says how much better each
    of those then finds its kin. It gives NaN for a shape that has none.
    """
    folds = torch.randperm(count, generator=generator, device=generator.device) % FOLDS
    found, errors = torch.zeros(0, device=generator.device), 0.0
    for fold in range(min(FOLDS, count)):
        more = gains(folds == fold)
        found = torch.cat([found, more[~more.isnan()]])
        if len(found) > 1:
            errors = float(found.mean() / found.std().clamp(min=1e-6)) * len(found) ** 0.5
        if abs(errors) > DECIDED:
            break
    return errors > SHOWN


def average_precisions(distances: Tensor, kin: Tensor, strangers: Tensor) -> Tensor:
    """[Q], from each query's candidates [Q,K]. One of `kin` may stand for several, or for none."""
    order = distances.argsort(stable=True)
    kin, strangers = kin.gather(1, order).float(), strangers.gather(1, order)
    precision = kin.cumsum(1) / (kin + strangers).cumsum(1).clamp(min=1)
    return (precision * kin).sum(1) / kin.sum(1)
