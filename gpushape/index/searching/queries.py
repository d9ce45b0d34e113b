"""Turns whatever a caller searches with into shapes, and rankings into results."""

import math
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.given import Given, are_paths, on_working_device, typed_ids
from gpushape.index.results import Results
from gpushape.index.searching.scan import Ranking
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io import Batch, Entry, Skipped, load
from gpushape.io.memory import listed, take
from gpushape.io.selection import Pick, entries_of, locate
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


@dataclass(frozen=True)
class Queries:
    names: list[Id]
    valid: Tensor  # bool [M], on the device where the results belong
    shapes: Shapes  # the valid ones
    metadata: list[dict[str, Any]]
    skipped: list[Skipped]

    @classmethod
    def of(cls, given: Given, options: ReadOptions, device: torch.device) -> Self:
        shapes = load(found, options) if are_paths(found := listed(given)) else found
        taken = take(shapes, options)
        contours, skipped = taken.contours, taken.skipped()
        if isinstance(shapes, Batch) and not shapes.ids:
            why = "; ".join(f"{skip.id}: {skip.reason}" for skip in skipped[:3])
            raise InputError(f"found no shape to search with{f' ({why})' if why else ''}")
        usable = on_working_device(contours[contours.valid] if skipped else contours, device)
        packed = Shapes.of(usable).to(device)
        return cls(taken.names(), contours.valid, packed, taken.fields(), skipped)

    @classmethod
    def stored(cls, ids: list[Id], snapshot: Snapshot) -> Self:
        valid = torch.ones(len(ids), dtype=torch.bool, device="cpu")
        keys = snapshot.catalogue.keys(ids)
        metadata = [record.own() for record in snapshot.catalogue.shapes(keys)]
        return cls(ids, valid, snapshot.gallery.read(keys), metadata, [])

    def results(self, ranking: Ranking, catalogue: Catalogue) -> Results:
        found = ranking.to("cpu")
        distances = found.distances.new_full((len(self.names), found.keys.shape[1]), math.inf)
        distances[self.valid.cpu()] = found.distances
        records = iter(catalogue.shapes(found.keys[found.distances.isfinite()].numpy()))
        lists = [list(islice(records, n)) for n in distances.isfinite().sum(dim=1).tolist()]
        return Results(
            self.names, distances.to(self.valid.device), lists, self.metadata, self.skipped
        )


def stored_query(text: str, options: ReadOptions, catalogue: Catalogue) -> Id | None:
    """The stored shape that a typed query means. None if it means a file, or a shape in one."""
    place, candidates = locate(text), typed_ids(text)
    known = catalogue.shapes_called(candidates)
    shape = next((known[id_] for id_ in candidates if id_ in known), None)
    if shape is None or place is None:
        return shape and shape.id
    if not isinstance(place, Pick) or options != DEFAULT_OPTIONS or not shape.source:
        return None
    # The very file that was indexed: only the index knows with which options it was read.
    digest = catalogue.files_numbered([shape.source])[shape.source].digest
    entry, *_ = *entries_of([place], options), None
    return shape.id if isinstance(entry, Entry) and entry.content_digest() == digest else None
