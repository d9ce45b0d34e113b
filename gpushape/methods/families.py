"""Shapes that give each other away, and so are held out together when a classifier is tested."""

import torch
from torch import Tensor

from gpushape.matching.neighbours import Twins

PICTURE, NONE = "picture", "none"  # what a result was grouped by

_TESTABLE = 0.25  # of the shapes. In 100 photos of LVIS, with its many rare classes, 0.58 are.


def families(given: Tensor, codes: Tensor) -> Tensor:
    """int64 [N]: the `given` groups. Where those are -1, identical shapes form one."""
    return Twins.of(codes).kinds.where(given < 0, given + len(given))


def spans(classes: Tensor, groups: Tensor) -> Tensor:
    """[N]: in how many of the groups each shape's class is found."""
    size = int(groups.max()) + 1
    return ((classes * size + groups).unique() // size).bincount()[classes]


def are_enough(classes: Tensor, groups: Tensor) -> bool:
    """Whether holding out a group leaves a fair likeness of the whole collection."""
    testable = (spans(classes, groups) > 1).float().mean()
    return bool(2 * groups.bincount().max() <= len(groups) and testable >= _TESTABLE)


def by_picture(pictures: Tensor, classes: Tensor, codes: Tensor) -> tuple[Tensor, str]:
    """The families [N] by `pictures` (-1 if unknown) if those are enough, and what was done."""
    # A sheet or a map that holds one whole class and no other is only how that class was filed.
    own = pictures + 1
    is_filing = (spans(classes, own) == 1) & (spans(own, classes) == 1)
    shared = pictures.where(~is_filing & (own.bincount()[own] > 1), -1)
    if (shared >= 0).any() and are_enough(classes, groups := families(shared, codes)):
        return groups, PICTURE
    return families(torch.full_like(pictures, -1), codes), NONE
