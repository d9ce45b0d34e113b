"""Labelled collections: checking them, and sampling those too large to square."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Contours
from gpushape.geometry.arrays import Array

Labels = Iterable[Hashable] | Array

_CLASS_SAMPLE = 20  # shapes kept of each class, unless there is room for more


class Labelled(NamedTuple):
    rows: Tensor  # int64 [N]: the shapes that take part
    classes: Tensor  # int64 [N]
    names: list[Hashable]  # of the classes


def labelled(contours: Contours, labels: Labels, purpose: str, fewest: int = 2) -> Labelled:
    """Checks the labels. A class of one has nothing to match, so it is left out with a warning."""
    given, device = as_labels(labels), contours.points.device
    if len(given) != len(contours):
        raise InputError(f"there are {len(contours):,} shapes but {len(given):,} labels")
    for item, (label, valid) in enumerate(zip(given, contours.valid.tolist(), strict=True)):
        if is_missing(label):
            raise InputError(f"shape {item} has no label")
        if not valid:
            raise InputError(f"shape {item} is empty")
    sizes = Counter(given)
    names = [name for name, size in sizes.items() if size > 1]
    if len(names) < 2:
        raise InputError(f"{purpose} needs two classes of two or more shapes, not {len(names)}")
    if small := [f"{name!r} has {sizes[name]}" for name in names if sizes[name] < fewest]:
        raise InputError(f"{purpose} needs {fewest} or more shapes a class, but {_some(small)}")
    if lone := [repr(name) for name, size in sizes.items() if size == 1]:
        warnings.warn(f"Left out the classes that have only one shape: {_some(lone)}", stacklevel=3)
    rows = [row for row, label in enumerate(given) if sizes[label] > 1]
    classes = numbered([given[row] for row in rows], device)
    return Labelled(torch.tensor(rows, device=device), classes, names)


def is_missing(label: Hashable) -> bool:
    try:
        return label is None or label == "" or bool(label != label)
    except TypeError:  # pandas' NA is neither true nor false
        return True


def _some(texts: list[str]) -> str:
    return ", ".join(texts[:5]) + (f", and {len(texts) - 5:,} more" if texts[5:] else "")


def as_labels(labels: Labels) -> Sequence[Hashable]:
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def numbered(labels: Sequence[Hashable], device: torch.device) -> Tensor:
    """int64 [N]: the labels, numbered in order of first appearance."""
    place = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return torch.tensor([place[label] for label in labels], device=device)


def place_in_class(classes: Tensor) -> Tensor:
    """[N]: 0 for the first shape of each class, 1 for the second, and so on."""
    ordered, order = classes.sort(stable=True)
    places = torch.arange(len(classes), device=classes.device) - torch.searchsorted(
        ordered, ordered
    )
    return places[order.argsort()]


def sample_classes(classes: Tensor, most: int, generator: torch.Generator) -> Tensor:
    """At most `most` rows, in order: random shapes of random classes, several of each."""
    if len(classes) <= most:
        return torch.arange(len(classes), device=classes.device)
    shuffled = torch.randperm(len(classes), generator=generator, device=classes.device)
    count = int(classes.max()) + 1
    rank = torch.randperm(count, generator=generator, device=classes.device)[classes[shuffled]]
    rounds = place_in_class(rank) // max(_CLASS_SAMPLE, most // count)
    return shuffled[(rounds * count + rank).argsort(stable=True)[:most]].sort().values
