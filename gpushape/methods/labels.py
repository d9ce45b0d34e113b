"""Labelled collections: checking them, and sampling those too large to square."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Contours, as_contours, pack

_CLASS_SAMPLE = 20  # shapes kept of each class, unless there is room for more


def labelled(shapes: Any, labels: Any, purpose: str, fewest: int = 2) -> tuple[Tensor, Tensor]:
    """Packed outlines int8 [N,200,2] and their classes int64 [N]."""
    contours = as_contours(shapes)
    classes, _ = classes_of(contours, labels, purpose, fewest)
    return pack(contours).steps, classes


def classes_of(
    contours: Contours, labels: Any, purpose: str, fewest: int = 2
) -> tuple[Tensor, list[Hashable]]:
    """Each shape's class int64 [N], and the classes' names.

    Refuses missing labels, a single class, and classes of under `fewest` shapes.
    """
    given = as_labels(labels)
    if len(given) != len(contours):
        raise InputError(f"there are {len(contours):,} shapes but {len(given):,} labels")
    for item, (label, valid) in enumerate(zip(given, contours.valid.tolist(), strict=True)):
        if label is None or label == "" or label != label:
            raise InputError(f"shape {item} has no label")
        if not valid:
            raise InputError(f"shape {item} is empty")
    sizes = Counter(given)
    if len(sizes) < 2:
        raise InputError(f"{purpose} needs at least two classes, but the labels name {len(sizes)}")
    if small := [f"{name!r} has {size}" for name, size in sizes.items() if size < fewest]:
        listed = ", ".join(small[:5]) + (f", and {len(small) - 5:,} more" if len(small) > 5 else "")
        raise InputError(f"{purpose} needs {fewest} or more shapes in each class, but {listed}")
    return numbered(given, contours.points.device), list(sizes)


def as_labels(labels: Any) -> Sequence[Hashable]:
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
