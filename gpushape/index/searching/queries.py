"""Turns whatever a caller searches with into packed outlines, and rankings into results."""

import math
import os
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Contours, as_contours, pack
from gpushape.index.results import Results
from gpushape.index.searching.scoring import Ranking
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io import Batch, ReadOptions, Skipped, load

NO_SHAPE = "the mask is empty, or the outline has no area"


def listed(value: Any) -> Any:
    """A generator, such as `Path.glob`'s, or a set becomes a list, which can be looked into."""
    return list(value) if isinstance(value, Iterator | Set) else value


def are_paths(value: Any) -> bool:
    values = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(item, str | os.PathLike) for item in values)


def on_working_device(contours: Contours, device: torch.device) -> Contours:
    """Shapes that are already on a GPU are worked on there."""
    return contours if contours.points.is_cuda else contours.to(device)


@dataclass(frozen=True)
class Queries:
    names: list[Id]
    valid: Tensor  # bool [M], on the device where the results belong
    steps: Tensor  # of the valid ones
    skipped: list[Skipped]

    @classmethod
    def of(cls, shapes: Any, options: ReadOptions, device: torch.device) -> Self:
        if are_paths(shapes := listed(shapes)):
            shapes = load(shapes, options)
        names: list[Id]
        if isinstance(shapes, Batch):
            contours, names = shapes.contours, list(shapes.ids)
            skipped = shapes.skipped
            if not names:
                why = "; ".join(f"{skip.id}: {skip.reason}" for skip in skipped[:3])
                raise InputError(f"found no shape to search with{f' ({why})' if why else ''}")
        else:
            contours = as_contours(shapes)
            names = list(range(len(contours)))
            skipped = [Skipped(row, NO_SHAPE) for row in (~contours.valid).nonzero()[:, 0].tolist()]
        usable = contours if len(contours) == contours.valid.sum() else contours[contours.valid]
        steps = pack(on_working_device(usable, device)).steps.to(device)
        return cls(names, contours.valid, steps, skipped)

    @classmethod
    def stored(cls, ids: list[Id], snapshot: Snapshot) -> Self:
        keys = torch.from_numpy(snapshot.catalogue.keys(ids))
        return cls(ids, torch.ones_like(keys, dtype=torch.bool), snapshot.gallery.steps(keys), [])

    def results(self, ranking: Ranking, catalogue: Catalogue) -> Results:
        found, keys = (tensor.cpu() for tensor in ranking)
        distances = found.new_full((len(self.names), found.shape[1]), math.inf)
        distances[self.valid.cpu()] = found
        entries = iter(catalogue.shapes(keys[found.isfinite()].numpy()))
        lists = [list(islice(entries, n)) for n in distances.isfinite().sum(dim=1).tolist()]
        return Results(self.names, distances.to(self.valid.device), lists, self.skipped)
