"""The plain facts about each shape that an audit goes by, gathered in one pass."""

import json
import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpushape.geometry import Shapes
from gpushape.index.storage.records import Id, ShapeRecord
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io.placement import placement_of

_RUN_ROWS = 1 << 12
_FEWEST_PEERS = 8  # a smaller class has no norm of its own

_IMAGE_FIELDS = ("image_id", "image", "file_name")
_PLANE_FIELDS = ("frame", "layer", "position", "c_position", "z_position", "t_position")
# Records of these files share a plane. In others, such as a stack, each has its own.
_SHARED = re.compile(
    r"(.*\.(?:json|geojson\w*|shp|gpkg|fgb)(?:\.gz)?#|.*\.parquet#[^/]*/|(?:.*/)?(?=[^/]*\.roi$))",
    re.IGNORECASE | re.DOTALL,
)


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
    centre: np.ndarray  # [N,2]: of the main ring
    box: np.ndarray  # [N,2,2]: the lowest and the highest corner
    boundary: np.ndarray  # the length of all rings


class Peers:
    """What is usual among a shape's class or, if that is small, in the whole collection."""

    def __init__(self, classes: np.ndarray) -> None:
        sizes = np.bincount(classes + 1)[classes + 1]
        self.classes = np.where(sizes >= _FEWEST_PEERS, classes, -1)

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
    for start in range(0, len(keys), _RUN_ROWS):
        records = snapshot.catalogue.shapes(run := keys[start : start + _RUN_ROWS])
        metadata = json.loads(f"[{','.join(record.metadata or '{}' for record in records)}]")
        ids += (record.id for record in records)
        rows = [
            (
                pictures.setdefault(_picture(record, fields), len(pictures) - 1),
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
        drawn.append([column.cpu().numpy() for column in _extents(snapshot.gallery.read(run))])
    picture, crowd, *globe, area, perimeter, parts, touches = np.concatenate(listed).T
    facts = picture.astype(int), crowd > 0, np.stack(globe, 1), area, perimeter, parts, touches > 0
    pixelated, centre, box, others = map(np.concatenate, zip(*drawn, strict=True))
    return Census(keys, ids, *facts, pixelated, centre, box, perimeter + others)


def _picture(record: ShapeRecord, fields: dict[str, Any]) -> Hashable:
    """Two files may number their pictures alike, so a picture never spans files."""
    plane = repr([*map(fields.get, (*_IMAGE_FIELDS, *_PLANE_FIELDS))])
    if not fields.keys().isdisjoint(_IMAGE_FIELDS):
        return record.source, plane
    if "category_id" in fields and ".txt#" in str(record.id).lower():  # YOLO
        return record.source
    shared = record.source and _SHARED.match(str(record.id))
    return (shared[0], plane) if shared else None


def _extents(shapes: Shapes) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Whether each is pixelated, its centre and box, and the length of its other rings."""
    outlines, others = shapes.outlines(), shapes.polygons()
    rows, points = others.rows()[others.values.rows()], others.values.values
    box = [
        extreme(outlines, 1).scatter_reduce_(0, rows[:, None].expand(-1, 2), points, name)
        for extreme, name in ((torch.amin, "amin"), (torch.amax, "amax"))
    ]
    start, end, _ = shapes.edges()
    length = outlines.new_zeros(len(shapes)).index_add_(0, rows, (end - start).norm(dim=1))
    unit = shapes.frame[:, 2:].norm(dim=1)
    return shapes.pixelated, outlines.mean(1), torch.stack(box, 1), length * unit
