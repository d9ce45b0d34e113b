"""Turns whatever a caller searches with into shapes, and rankings into results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Contours, Shapes
from gpushape.index.given import Given, are_paths, on_working_device
from gpushape.index.ids import typed_ids
from gpushape.index.results import Results
from gpushape.index.searching.scan import Ranking
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import Id, ShapeRecord
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io import Batch, Skipped, load
from gpushape.io.fields import with_measures
from gpushape.io.memory import listed, take
from gpushape.io.selection import Pick, digests, locate
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


@dataclass(frozen=True)
class Queries:
    names: list[Id]
    valid: Tensor  # bool [M], on the device where the results belong
    shapes: Shapes  # the valid ones
    metadata: list[dict[str, Any]]
    skipped: list[Skipped]
    given: Contours | Shapes  # the valid ones as they came: read, or stored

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
        metadata = with_measures(contours, taken.fields())
        return cls(taken.names(), contours.valid, packed, metadata, skipped, usable)

    @classmethod
    def stored(cls, ids: list[Id], snapshot: Snapshot) -> Self:
        valid = torch.ones(len(ids), dtype=torch.bool, device="cpu")
        keys = snapshot.catalogue.keys(ids)
        metadata = [record.fields() for record in snapshot.catalogue.shapes(keys)]
        shapes = snapshot.gallery.read(keys)
        return cls(ids, valid, shapes, metadata, [], shapes)

    def results(self, ranking: Ranking, catalogue: Catalogue) -> Results:
        found = ranking.to("cpu")
        distances = found.distances.new_full((len(self.names), found.keys.shape[1]), math.inf)
        distances[self.valid.cpu()] = found.distances
        records = iter(catalogue.shapes(found.keys[found.distances.isfinite()].numpy()))
        lists = [list(islice(records, n)) for n in distances.isfinite().sum(dim=1).tolist()]
        return Results(
            self.names, distances.to(self.valid.device), lists, self.metadata, self.skipped
        )


def stored_queries(
    texts: Sequence[str], options: ReadOptions, catalogue: Catalogue
) -> dict[str, Id]:
    """The typed queries that mean a stored shape, and not a file or a shape in one."""
    known = catalogue.shapes_called([id_ for text in texts for id_ in typed_ids(text)])
    shapes = {t: known[id_] for t in texts for id_ in reversed(typed_ids(t)) if id_ in known}
    places = {text: locate(text) for text in shapes}
    # Of the very file that was indexed, only the index knows with which options it was read.
    picks = [p for p in places.values() if isinstance(p, Pick) and options == DEFAULT_OPTIONS]
    now = digests(picks, options)
    files = catalogue.files_numbered([shape.source for shape in shapes.values() if shape.source])

    def is_meant(shape: ShapeRecord, place: Path | Pick | None) -> bool:
        if not (isinstance(place, Pick) and shape.source and now.get(place)):
            return place is None
        return now[place] == files[shape.source].digest

    return {text: shape.id for text, shape in shapes.items() if is_meant(shape, places[text])}
