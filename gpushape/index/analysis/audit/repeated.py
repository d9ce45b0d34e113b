"""Annotations of one picture that overlap almost wholly."""

from collections.abc import Iterator

import numpy as np
import shapely

from gpushape.index.analysis.audit.census import Census
from gpushape.index.analysis.audit.findings import Finding
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io.parsing.polygons import nested, region_of

OVERLAP = 0.9  # intersection over union
_CANDIDATES = 4
_RUN_PAIRS = 1024
_METRES_A_DEGREE = 111_195


def find_repeated(snapshot: Snapshot, census: Census) -> Iterator[Finding]:
    """Each names an earlier shape that it covers, so removing them all leaves one."""
    rows = np.flatnonzero(census.picture >= 0)
    # Of many copies, a round may leave several that were not tried against each other.
    while len(rows) > 1 and len(pairs := _candidates(census, rows)):
        runs = np.split(pairs, range(_RUN_PAIRS, len(pairs), _RUN_PAIRS))
        overlaps = np.concatenate([_overlaps(snapshot, census, run) for run in runs])
        order = np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps >= OVERLAP)]
        repeats, best = np.unique(pairs[order, 1], return_index=True)
        for pair in order[best]:
            earlier, later = (census.ids[row] for row in pairs[pair])
            overlap = float(overlaps[pair])
            yield Finding.of(
                "repeated", later, earlier, overlap, f"the two overlap by {overlap:.0%}"
            )
        rows = np.setdiff1d(pairs[order, 0], repeats)


def _candidates(census: Census, rows: np.ndarray) -> np.ndarray:
    """Pairs [P,2], the earlier first, that are nearest in place and size, and might overlap."""
    from scipy.spatial import KDTree

    scale, origin = _common_plane(census.globe[rows])
    area = census.area[rows] * scale.prod(1)
    places = np.column_stack([census.centroid[rows] * scale + origin, np.sqrt(area)])
    apart = 4 * np.ptp(places, axis=0).max() + 1  # so that pictures lie far from each other
    places = np.column_stack([places, census.picture[rows] * apart])
    # Exact copies would make the tree's search quadratic, so the first of them stands for all.
    _, firsts, kinds = np.unique(places, return_index=True, return_inverse=True, axis=0)
    tree = KDTree(places[firsts], balanced_tree=False)
    nearest = tree.query(places[firsts], range(1, min(_CANDIDATES + 1, len(firsts)) + 1))[1]
    a = np.concatenate([firsts[kinds.ravel()], firsts[nearest].ravel()])
    b = np.concatenate([np.arange(len(rows)), firsts.repeat(nearest.shape[1])])
    smaller, larger = np.minimum(area[a], area[b]), np.maximum(area[a], area[b])
    kept = (a != b) & (places[a, 3] == places[b, 3]) & (smaller >= OVERLAP * larger)
    a, b, box = a[kept], b[kept], census.box[rows] * scale[:, None] + origin[:, None]
    shared = np.minimum(box[a, 1], box[b, 1]) - np.maximum(box[a, 0], box[b, 0])
    kept = shared.clip(0).prod(1) >= OVERLAP * smaller[kept]
    return rows[np.unique(np.sort(np.column_stack([a, b])[kept]), axis=0)]


def _common_plane(globe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scales and shifts [N,2] that put shapes which were each projected alone on one map."""
    longitude, latitude = np.nan_to_num(globe).T
    scale = np.column_stack([1 / np.cos(np.radians(latitude.clip(-89, 89))), np.ones(len(globe))])
    return scale, np.column_stack([longitude, -latitude]) * _METRES_A_DEGREE


def _overlaps(snapshot: Snapshot, census: Census, pairs: np.ndarray) -> np.ndarray:
    rows, places = np.unique(pairs, return_inverse=True)
    shapes = snapshot.gallery.read(census.keys[rows], "cpu")
    scale, origin = (part[:, None] for part in _common_plane(census.globe[rows]))
    outlines = shapely.polygons(shapes.outlines().numpy() * scale + origin)
    regions = shapely.make_valid(outlines, method="structure", keep_collapsed=False)
    compound = np.flatnonzero(shapes.others.counts.numpy())
    for row, rings in zip(compound, shapes[compound].rings(), strict=True):
        regions[row] = region_of(nested([r.numpy() * scale[row] + origin[row] for r in rings]))
    a, b = regions[places.reshape(-1, 2).T]
    shared = shapely.area(shapely.intersection(a, b))
    return (shared / (shapely.area(a) + shapely.area(b) - shared).clip(1e-300)).clip(max=1)
