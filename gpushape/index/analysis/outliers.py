"""Finds the shapes that are least like any others."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash

from gpushape.errors import InputError
from gpushape.index.searching.scan import nearest_codes
from gpushape.index.storage.gallery import Allowed, KeyedCodes
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.methods.fast import Fast

NEIGHBOURS = 5  # a mean over several, so that a copy or two of an odd shape cannot hide it
_QUERY_ROWS = 1 << 13


class Outlier(NamedTuple):
    id: Id
    score: float  # the mean `fast` distance to its nearest neighbours
    nearest: Id


def find_outliers(
    snapshot: Snapshot, count: int, neighbours: int, allowed: Allowed
) -> list[Outlier]:
    if count < 1 or neighbours < 1:
        raise InputError(f"count and neighbours must be at least 1, not {count} and {neighbours}")
    gallery, coder = snapshot.gallery, Fast(snapshot.model.embedding)
    keys = gallery.keys(allowed)
    if len(keys) < 2:
        return []

    # Shapes with one code share a score, and no list of neighbours holds more than a few of them.
    kinds, copy = _copies(gallery.codes(coder, allowed))
    listed = np.zeros(int(keys[-1]) + 1 if allowed is None else len(allowed), bool)
    listed[keys[copy <= neighbours]] = True
    admitted = allowed if copy.max() <= neighbours else listed
    firsts = keys[copy == 0]
    scores, closest = [], []
    for run in np.split(firsts, range(_QUERY_ROWS, len(firsts), _QUERY_ROWS)):
        found = nearest_codes(gallery, coder, gallery.read(run), neighbours + 1, admitted).to("cpu")
        scores.append(found.distances[:, 1:].double().mean(dim=1).numpy())  # the first is itself
        closest.append(found.keys[:, :2].numpy().copy())

    kind = np.searchsorted(firsts, keys[kinds])
    score = np.concatenate(scores)[kind]
    worst = np.argsort(-score, kind="stable")[:count]
    pairs = np.concatenate(closest)[kind[worst]]
    nearest = np.where(pairs[:, 0] == keys[worst], pairs[:, 1], pairs[:, 0])
    ids = snapshot.catalogue.ids
    return list(map(Outlier, ids(keys[worst]), score[worst].tolist(), ids(nearest)))


def _copies(runs: Iterable[KeyedCodes]) -> tuple[np.ndarray, np.ndarray]:
    """For each shape, the place of the first with the same code, and how many precede it."""
    codes = (code for run in runs for code in run.codes.cpu().numpy())
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, codes), np.uint64)
    order = np.argsort(hashes, kind="stable")
    start = np.searchsorted(hashes[order], hashes)
    return order[start], np.argsort(order) - start
