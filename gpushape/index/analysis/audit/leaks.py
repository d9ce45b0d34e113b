"""Shapes that have a copy in another index."""

from collections.abc import Iterator

import numpy as np
import shapely

from gpushape.index.analysis.audit.census import Census
from gpushape.index.analysis.audit.findings import Finding
from gpushape.index.analysis.duplicates import THRESHOLD, Duplicate, Rule, find_between
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.options import Invariance

_SOLID = 0.9  # of its convex hull: boxes and blobs fill more, and may match by chance
_BOXLIKE = 0.98  # of the least rectangle round it: such a shape is no more than a ratio
_UNMOVED, _UNCHANGED = 0.02, 0.002  # of its size
_RUN_ROWS = 4096
_IN_PLACE = "the same shape, in the same place"


def find_leaks(
    snapshot: Snapshot, other: Snapshot, census: Census, invariance: Invariance
) -> Iterator[Finding]:
    audited = set(census.ids)
    copies = [
        c for c in find_between(snapshot, other, Rule(THRESHOLD, invariance)) if c.id in audited
    ]
    if not copies:
        return
    places = _Places(other)
    for start in range(0, len(copies), _RUN_ROWS):
        run = copies[start : start + _RUN_ROWS]
        shapes = snapshot.gallery.read(snapshot.catalogue.keys([c.id for c in run]), "cpu")
        ours = shapes.outlines().numpy()
        theirs = _outlines(other, other.catalogue.keys([c.original for c in run]))
        shift = np.abs(ours.mean(1) - theirs.mean(1)).max(1) / np.ptp(ours, axis=1).max(1)
        plain, boxlike = _plainness(ours, shapes.others.counts.numpy())
        for row, (copy, twin) in enumerate(zip(run, places.twins(ours), strict=True)):
            if twin is not None:
                yield Finding.of("leak", copy.id, twin, 1.0, _IN_PLACE)
                continue
            finding = _judged(copy, plain[row], shift[row])
            if finding.reason == _IN_PLACE or not boxlike[row]:
                yield finding


class _Places:
    """Where an index's shapes lie. By its code, a copy in place is lost among look-alikes."""

    def __init__(self, snapshot: Snapshot) -> None:
        from scipy.spatial import KDTree

        keys = snapshot.gallery.keys()
        runs = np.split(keys, range(_RUN_ROWS, len(keys), _RUN_ROWS))
        marks = np.concatenate([_marks(_outlines(snapshot, run)) for run in runs])
        marks, firsts = np.unique(marks, return_index=True, axis=0)  # copies would slow the tree
        self._snapshot, self._keys = snapshot, keys[firsts]
        self._tree = KDTree(marks, balanced_tree=False)

    def twins(self, outlines: np.ndarray) -> list[Id | None]:
        """For each of [B,200,2], the shape that has the very same points, if any has."""
        keys = self._keys[self._tree.query(_marks(outlines))[1]]
        apart = np.abs(outlines - _outlines(self._snapshot, keys)).max((1, 2))
        same = apart < _UNCHANGED * np.ptp(outlines, axis=1).max(1)
        ids = self._snapshot.catalogue.ids(keys)
        return [id_ if is_same else None for id_, is_same in zip(ids, same, strict=True)]


def _plainness(outlines: np.ndarray, other_rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which are blobs or boxes, and which are boxes."""
    rings = shapely.polygons(outlines)
    area, hulls = shapely.area(rings) * (other_rings == 0), shapely.convex_hull(rings)
    plain = area > _SOLID * shapely.area(hulls)
    boxes = shapely.oriented_envelope(np.where(plain, hulls, None))
    return plain, area > _BOXLIKE * shapely.area(boxes)


def _marks(outlines: np.ndarray) -> np.ndarray:
    """[B,6]: three points of each."""
    return outlines[:, :: outlines.shape[1] // 3 + 1].reshape(len(outlines), -1).copy()


def _outlines(snapshot: Snapshot, keys: np.ndarray) -> np.ndarray:
    return snapshot.gallery.read(keys, "cpu").outlines().numpy()


def _judged(copy: Duplicate, plain: bool, shift: float) -> Finding:
    changes = ["mirrored"] * copy.mirrored
    changes += [f"turned by {copy.rotation:.0f}°"] * (abs(copy.rotation) >= 2)
    changes += [f"scaled by {copy.scale:.2f}"] * (abs(copy.scale - 1) > _UNMOVED)
    gap = copy.distance / THRESHOLD
    if not changes and shift < _UNMOVED:
        score, reason = 1 - 0.05 * gap, _IN_PLACE
    else:
        score, reason = 0.95 - 0.15 * gap, f"the same shape, {', '.join(changes) or 'moved'}"
        if plain:
            score, reason = 0.7 - 0.5 * gap, f"{reason}; but plain shapes match by chance"
    return Finding.of("leak", copy.id, copy.original, score, reason)
