"""Finds the shapes that are least like any others."""

from typing import NamedTuple

import numpy as np
import torch
import xxhash
from torch import Tensor

from gpushape.errors import InputError
from gpushape.index.searching.scoring import nearest_codes
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot

NEIGHBOURS = 5  # a mean over several, so that a copy or two of an odd shape cannot hide it
_QUERY_ROWS = 1 << 13


class Outlier(NamedTuple):
    id: Id
    score: float  # the mean `fast` distance to its nearest neighbours
    nearest: Id


def find_outliers(
    snapshot: Snapshot, count: int, neighbours: int, allowed: Tensor | None
) -> list[Outlier]:
    if count < 1 or neighbours < 1:
        raise InputError(f"count and neighbours must be at least 1, not {count} and {neighbours}")
    gallery = snapshot.gallery
    keys = gallery.keys(allowed)
    if len(keys) < 2:
        return []

    # Shapes with one code share a score, and no list of neighbours holds more than a few of them.
    kinds, copy = _copies(gallery, allowed)
    listed = torch.zeros(int(keys[-1]) + 1 if allowed is None else len(allowed), dtype=torch.bool)
    listed[keys[copy <= neighbours]] = True
    admitted = allowed if copy.max() <= neighbours else listed
    firsts = keys[copy == 0]
    scores, closest = [], []
    for run in np.split(firsts, range(_QUERY_ROWS, len(firsts), _QUERY_ROWS)):
        codes = torch.from_numpy(gallery.read(run).codes).to(gallery.device)
        distances, found = nearest_codes(gallery, codes, neighbours + 1, admitted)
        scores.append(distances[:, 1:].cpu().double().mean(dim=1).numpy())  # the first is itself
        closest.append(found[:, :2].cpu().numpy().copy())

    kind = np.searchsorted(firsts, keys[kinds])
    score = np.concatenate(scores)[kind]
    worst = np.argsort(-score, kind="stable")[:count]
    pairs = np.concatenate(closest)[kind[worst]]
    nearest = np.where(pairs[:, 0] == keys[worst], pairs[:, 1], pairs[:, 0])
    rows = zip(
        snapshot.catalogue.ids(keys[worst]),
        score[worst].tolist(),
        snapshot.catalogue.ids(nearest),
        strict=True,
    )
    return [Outlier(*row) for row in rows]


def _copies(gallery: Gallery, allowed: Tensor | None) -> tuple[np.ndarray, np.ndarray]:
    """For each shape, the place of the first with the same code, and how many precede it."""
    hashes = np.fromiter(
        (
            xxhash.xxh3_64_intdigest(code)
            for codes, _ in gallery.codes(allowed)
            for code in codes.cpu().numpy()
        ),
        np.uint64,
    )
    order = np.argsort(hashes, kind="stable")
    start = np.searchsorted(hashes[order], hashes)
    return order[start], np.argsort(order) - start
