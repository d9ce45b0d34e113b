"""Shapes that have a copy in another index."""

from collections.abc import Iterator

import numpy as np
import shapely

from gpushape.index.analysis.audit.census import Census
from gpushape.index.analysis.audit.findings import Finding
from gpushape.index.analysis.duplicates import THRESHOLD, Duplicate, Rule, find_between
from gpushape.index.storage.snapshot import Snapshot
from gpushape.options import Invariance

_SOLID = 0.9  # of its convex hull: boxes and blobs fill more, and may match by chance
_UNMOVED = 0.02  # of its size
_RUN_ROWS = 4096


def find_leaks(
    snapshot: Snapshot, other: Snapshot, census: Census, invariance: Invariance
) -> Iterator[Finding]:
    audited = set(census.ids)
    copies = [
        c for c in find_between(snapshot, other, Rule(THRESHOLD, invariance)) if c.id in audited
    ]
    for start in range(0, len(copies), _RUN_ROWS):
        run = copies[start : start + _RUN_ROWS]
        ours, theirs = (
            home.gallery.read(home.catalogue.keys(ids), "cpu").outlines().numpy()
            for home, ids in ((snapshot, [c.id for c in run]), (other, [c.original for c in run]))
        )
        rings = shapely.polygons(ours)
        plain = shapely.area(rings) > _SOLID * shapely.area(shapely.convex_hull(rings))
        shift = np.abs(ours.mean(1) - theirs.mean(1)).max(1) / np.ptp(ours, axis=1).max(1)
        yield from map(_judged, run, plain.tolist(), shift.tolist())


def _judged(copy: Duplicate, plain: bool, shift: float) -> Finding:
    changes = ["mirrored"] * copy.mirrored
    changes += [f"turned by {copy.rotation:.0f}°"] * (abs(copy.rotation) >= 2)
    changes += [f"scaled by {copy.scale:.2f}"] * (abs(copy.scale - 1) > _UNMOVED)
    gap = copy.distance / THRESHOLD
    if not changes and shift < _UNMOVED:
        score, reason = 1 - 0.05 * gap, "the same shape, in the same place"
    else:
        score, reason = 0.95 - 0.15 * gap, f"the same shape, {', '.join(changes) or 'moved'}"
        if plain:
            score, reason = 0.7 - 0.5 * gap, f"{reason}; but plain shapes match by chance"
    return Finding.of("leak", copy.id, copy.original, score, reason)
