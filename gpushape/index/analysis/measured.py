"""The measures of an index's shapes, which are found when they are asked for."""

from collections.abc import Collection, Iterator

import numpy as np
import torch

from gpushape.descriptors.measures import Measures
from gpushape.geometry import Shapes
from gpushape.geometry.regions import Regions
from gpushape.index.analysis.measurements import Measurements, measures_of
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.records import MEASURES, ShapeRecord
from gpushape.index.storage.revision import Segments
from gpushape.tables import DERIVED, POSITIONS

_RUN_ROWS = {"cpu": 1 << 12, "cuda": 1 << 16}


def measure_stored(
    catalogue: Catalogue, held: Segments, keys: np.ndarray, harmonics: int
) -> Measurements:
    return Measurements.cat(
        [
            Measurements(
                [record.id for record in records],
                _measures(records, shapes, harmonics, restored=True),
                [record.own_fields() for record in records],
            )
            for records, shapes in _runs(catalogue, held, keys)
        ]
    )


def derived_columns(
    catalogue: Catalogue, held: Segments, keys: np.ndarray, names: Collection[str]
) -> dict[str, np.ndarray]:
    """These, and any others that come at no cost."""
    runs = [derived_of(records, shapes, names) for records, shapes in _runs(catalogue, held, keys)]
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def derived_of(
    records: list[ShapeRecord], shapes: Shapes, names: Collection[str]
) -> dict[str, np.ndarray]:
    restored = not set(names).isdisjoint(POSITIONS)
    measures = vars(_measures(records, shapes, 0, restored))
    return {n: measures[n].cpu().numpy() for n in DERIVED if restored or n not in POSITIONS}


def _runs(
    catalogue: Catalogue, held: Segments, keys: np.ndarray
) -> Iterator[tuple[list[ShapeRecord], Shapes]]:
    device = held.device if isinstance(held, Gallery) else torch.device("cpu")
    rows = _RUN_ROWS.get(device.type, _RUN_ROWS["cpu"])
    for run in np.split(keys, range(rows, len(keys), rows)):
        yield catalogue.shapes(run), held.shapes(run).to(device)


def _measures(
    records: list[ShapeRecord], shapes: Shapes, harmonics: int, restored: bool
) -> Measures:
    """Unless `restored`, a map's positions stay on the plane, which is much quicker."""
    facts = np.array([record[4:] for record in records], np.float64).reshape(-1, len(MEASURES))
    columns = torch.from_numpy(facts).to(shapes.device).T
    regions = Regions.of_shapes(shapes).knowing(dict(zip(MEASURES, columns, strict=True)))
    placements = [record.placement() for record in records]
    flat = (
        placements if restored else [p._replace(centre=None) if p.centre else p for p in placements]
    )
    return measures_of(regions, flat, harmonics)
