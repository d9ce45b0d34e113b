"""The plain facts about each shape that an audit goes by, gathered in one pass."""

import json
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch

from gpushape.geometry import Shapes
from gpushape.geometry.regions import Regions
from gpushape.index.analysis.measurements import measures_of
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io.placement import placement_of
from gpushape.io.scenes import drawn_on
from gpushape.tables import POSITIONS

_RUN_ROWS = 1 << 12
FEWEST_PEERS = 8  # a smaller class has no norm of its own


@dataclass(frozen=True)
class Census:
    """Arrays with a row for each of `keys`."""

    keys: np.ndarray
    ids: list[Id]
    picture: np.ndarray  # int64: a number for what it was drawn on; -1 if that is unknown
    crowd: np.ndarray  # bool: COCO's mark for many objects in one mask
    globe: np.ndarray  # [N,2]: the longitude and latitude of its plane's origin, or NaN
    area: np.ndarray
    perimeter: np.ndarray  # of the main ring
    parts: np.ndarray
    touches_border: np.ndarray
    pixelated: np.ndarray
    centroid: np.ndarray  # [N,2]
    box: np.ndarray  # [N,2,2]: the lowest and the highest corner
    boundary: np.ndarray  # the length of all rings


class Peers:
    """What is usual among a shape's class or, if that is small, in the whole collection."""

    def __init__(self, classes: np.ndarray) -> None:
        sizes = np.bincount(classes + 1)[classes + 1]
        self.classes = np.where(sizes >= FEWEST_PEERS, classes, -1)

    def quantile(self, values: np.ndarray, share: float) -> np.ndarray:
        order = np.lexsort((values, self.classes))
        sizes = np.bincount(groups := self.classes + 1)
        usual = values[order[np.cumsum(sizes) - sizes + (share * (sizes - 1)).astype(int)]]
        usual[0] = np.quantile(values, share, method="lower")
        return usual[groups]


def take_census(snapshot: Snapshot, keys: np.ndarray) -> Census:
    ids: list[Id] = []
    pictures: dict[Hashable, int] = {None: -1}
    listed, drawn = [], []
    for run in np.split(keys, range(_RUN_ROWS, len(keys), _RUN_ROWS)):
        records = snapshot.catalogue.shapes(run)
        metadata = json.loads(f"[{','.join(record.metadata or '{}' for record in records)}]")
        ids += (record.id for record in records)
        rows = [
            (
                pictures.setdefault(drawn_on(record.id, record.source, fields), len(pictures) - 1),
                fields.get("iscrowd") in (1, "1"),
                *(placement_of(fields).centre or (np.nan, np.nan)),
                record.area,
                record.perimeter,
                record.parts,
                record.touches_border,
            )
            for record, fields in zip(records, metadata, strict=True)
        ]
        listed.append(np.array(rows))
        drawn.append(_extents(snapshot.gallery.read(run)))
    picture, crowd, *globe, area, perimeter, parts, touches = np.concatenate(listed).T
    facts = picture.astype(int), crowd > 0, np.stack(globe, 1), area, perimeter, parts, touches > 0
    extents = np.concatenate(drawn)
    centroid, box = extents[:, :2], extents[:, 2:6].reshape(-1, 2, 2)
    return Census(keys, ids, *facts, extents[:, 7] > 0, centroid, box, extents[:, 6])


def _extents(shapes: Shapes) -> np.ndarray:
    """[n,8], in stored coordinates: the centroid, the box, the boundary and `pixelated`."""
    measures = vars(measures_of(Regions.of_shapes(shapes), (), 0))
    columns = [measures[name] for name in (*POSITIONS, "boundary")]
    return torch.stack([*columns, shapes.pixelated.double()], 1).cpu().numpy()
