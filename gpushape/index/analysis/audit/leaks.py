"""Shapes that have a copy in another index."""

import math
from collections.abc import Iterator

import numpy as np
import shapely
import torch

from gpushape.geometry import Shapes
from gpushape.index.analysis.audit.census import Census
from gpushape.index.analysis.audit.findings import Finding
from gpushape.index.analysis.duplicates import THRESHOLD, Duplicate, Rule, find_between
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.overlay import overlay
from gpushape.options import Invariance

_SOLID = 0.9  # of its convex hull: boxes and blobs fill more, and may match by chance
_BOXLIKE = 0.98  # of the least rectangle round it: such a shape is no more than a ratio
_UNMOVED = 0.02  # of its size
_RUN_ROWS = 4096


def find_leaks(
    snapshot: Snapshot, other: Snapshot, census: Census, invariance: Invariance
) -> Iterator[Finding]:
    audited, rule = set(census.ids), Rule(THRESHOLD, invariance)
    if not (copies := [c for c in find_between(snapshot, other, rule) if c.id in audited]):
        return
    holeless = invariance.outer_only or 1 in (snapshot.catalogue.format(), other.catalogue.format())
    places = _Places(other, Rule(THRESHOLD, Invariance(upright=True, outer_only=holeless)))
    for start in range(0, len(copies), _RUN_ROWS):
        run = copies[start : start + _RUN_ROWS]
        ours, theirs = (
            home.gallery.read(home.catalogue.keys(ids), "cpu")
            for home, ids in ((snapshot, [c.id for c in run]), (other, [c.original for c in run]))
        )
        twins, unmoved = places.twins(ours), _coincide(_extents(ours), _extents(theirs))
        for row, (copy, plain, boxlike) in enumerate(zip(run, *_plainness(ours), strict=True)):
            if row in twins or (unmoved[row] and not _changes(copy)):
                original, distance = twins.get(row, copy[1:])
                score, reason = 1 - 0.05 * distance / THRESHOLD, "the same shape, in the same place"
                yield Finding.of("leak", copy.id, original, score, reason)
            elif not boxlike:
                yield _moved(copy, plain)


class _Places:
    """Where an index's shapes lie. By its code alone, a copy in place is lost among look-alikes."""

    def __init__(self, snapshot: Snapshot, rule: Rule) -> None:
        from scipy.spatial import KDTree

        keys = snapshot.gallery.keys()
        runs = np.split(keys, range(_RUN_ROWS, len(keys), _RUN_ROWS))
        extents = np.concatenate([_extents(snapshot.gallery.read(run, "cpu")) for run in runs])
        extents, firsts = np.unique(extents, return_index=True, axis=0)  # copies slow the tree
        self._snapshot, self._rule, self._keys = snapshot, rule, keys[firsts]
        self._tree = KDTree(extents, balanced_tree=False)

    def twins(self, shapes: Shapes) -> dict[int, tuple[Id, float]]:
        """For the row of each that has a copy in the same place, its id and their distance."""
        nearest = self._tree.query(extents := _extents(shapes))[1]
        if not len(rows := np.flatnonzero(_coincide(extents, self._tree.data[nearest]))):
            return {}
        keys, (catalogue, gallery, _) = self._keys[nearest[rows]], self._snapshot
        ours, theirs = map(self._rule.seen, (shapes[rows], gallery.read(keys, "cpu")))
        gaps = overlay(ours, theirs, self._rule.threshold, self._rule.invariance)[:, 0].tolist()
        found = zip(rows.tolist(), catalogue.ids(keys), gaps, strict=True)
        return {row: (id_, gap) for row, id_, gap in found if math.isfinite(gap)}


def _extents(shapes: Shapes) -> np.ndarray:
    """[B,8]: the least and the greatest x, y and diagonals of each outline."""
    x, y = shapes.outlines().unbind(2)
    return torch.cat(torch.stack([x, y, (x + y) / 2, (x - y) / 2], 1).aminmax(dim=2), 1).numpy()


def _coincide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b).max(1) < _UNMOVED * (a[:, 4:] - a[:, :4]).max(1)


def _plainness(shapes: Shapes) -> tuple[np.ndarray, np.ndarray]:
    """Which are blobs or boxes, and which are boxes."""
    rings = shapely.polygons(shapes.outlines().numpy())
    area, hulls = shapely.area(rings), shapely.convex_hull(rings)
    plain = (area > _SOLID * shapely.area(hulls)) & (shapes.others.counts.numpy() == 0)
    boxes = shapely.oriented_envelope(np.where(plain, hulls, None))
    return plain, area > _BOXLIKE * shapely.area(boxes)


def _changes(copy: Duplicate) -> list[str]:
    changes = ["mirrored"] * copy.mirrored
    changes += [f"turned by {copy.rotation:.0f}°"] * (abs(copy.rotation) >= 2)
    return changes + [f"scaled by {copy.scale:.2f}"] * (abs(copy.scale - 1) > _UNMOVED)


def _moved(copy: Duplicate, plain: bool) -> Finding:
    gap = copy.distance / THRESHOLD
    score, reason = 0.95 - 0.15 * gap, f"the same shape, {', '.join(_changes(copy)) or 'moved'}"
    if plain:
        score, reason = 0.7 - 0.5 * gap, f"{reason}; but plain shapes match by chance"
    return Finding.of("leak", copy.id, copy.original, score, reason)
