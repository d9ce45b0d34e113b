"""Turns whatever a caller searches with into packed outlines, and rankings into results."""

import math
import os
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Contours, as_contours, pack
from gpushape.index.catalogue import Catalogue, Id
from gpushape.index.results import Results, Skip, entries_of
from gpushape.index.scoring import Ranking
from gpushape.index.snapshot import Snapshot, keys_of
from gpushape.io import Batch, ReadOptions, load

NO_SHAPE = "the mask is empty, or the outline has no area"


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
    skipped: list[Skip]

    @classmethod
    def of(cls, shapes: Any, options: ReadOptions, device: torch.device) -> Self:
        if are_paths(shapes):
            shapes = load(shapes, options)
        names: list[Id]
        if isinstance(shapes, Batch):
            contours, names = shapes.contours, list(shapes.ids)
            skipped = [Skip(skip.id, skip.reason) for skip in shapes.skipped]
            if not names:
                why = "; ".join(f"{skip.id}: {skip.reason}" for skip in skipped[:3])
                raise InputError(f"found no shape to search with{f' ({why})' if why else ''}")
        else:
            contours = as_contours(shapes)
            names = list(range(len(contours)))
            skipped = [Skip(row, NO_SHAPE) for row in (~contours.valid).nonzero()[:, 0].tolist()]
        usable = contours if len(contours) == contours.valid.sum() else contours[contours.valid]
        steps = pack(on_working_device(usable, device)).steps.to(device)
        return cls(names, contours.valid, steps, skipped)

    @classmethod
    def stored(cls, ids: list[Id], snapshot: Snapshot) -> Self:
        keys = torch.tensor(keys_of(snapshot.catalogue, ids), dtype=torch.int64, device="cpu")
        return cls(ids, torch.ones_like(keys, dtype=torch.bool), snapshot.gallery.steps(keys), [])

    def results(self, ranking: Ranking, catalogue: Catalogue) -> Results:
        found, keys = (tensor.cpu() for tensor in ranking)
        distances = found.new_full((len(self.names), found.shape[1]), math.inf)
        distances[self.valid.cpu()] = found
        entries = iter(entries_of(catalogue, keys[found.isfinite()].numpy()))
        lists = [list(islice(entries, n)) for n in distances.isfinite().sum(dim=1).tolist()]
        return Results(self.names, distances.to(self.valid.device), lists, self.skipped)
