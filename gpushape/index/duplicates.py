"""Finds copies of a shape, however they were moved, turned, mirrored or rescaled.

Shapes are taken in the order of adding. One that lies within the threshold of an earlier original
is a duplicate of the nearest such original; any other is an original itself. So groups never
chain: each duplicate is close to the very shape that would be kept in its place.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.index.catalogue import Id
from gpushape.index.gallery import Gallery, has_room
from gpushape.index.scoring import nearest_codes, ranked, rescore
from gpushape.index.snapshot import Snapshot
from gpushape.matching.nearest import Nearest
from gpushape.methods import Method, Model, get_method

METHOD = "apbap"  # the alignment methods forgive bends and stretches, which make another shape
THRESHOLD = 0.05
CANDIDATES = 4  # the originals with the nearest codes, which the method then judges
_RUN_ROWS = 1024

Link = tuple[int, int, float]  # the key of a duplicate, that of its original, and their distance


class Duplicate(NamedTuple):
    id: Id
    original: Id
    distance: float


class Rule(NamedTuple):
    method: Method
    threshold: float


def rule_of(threshold: float | None, mirror: bool) -> Rule:
    if threshold is not None and not threshold >= 0:
        raise InputError(f"threshold must be 0 or more, not {threshold!r}")
    # The default model, so that a threshold means the same in every index.
    return Rule(get_method(METHOD, None, mirror), THRESHOLD if threshold is None else threshold)


def find_within(snapshot: Snapshot, rule: Rule) -> list[Duplicate]:
    gallery = snapshot.gallery
    if not gallery.count:
        return []
    width = gallery.parts[0].segment.codes.shape[1]
    home = gallery.device if has_room(gallery.device, gallery.count * width) else "cpu"
    original_codes = torch.empty(gallery.count, width, dtype=torch.int8, device=home)
    original_keys = torch.empty(gallery.count, dtype=torch.int64, device=home)
    originals = 0
    links: list[Link] = []
    for keys, codes, steps in _runs(gallery):
        if originals:
            nearest = Nearest(codes, CANDIDATES)
            nearest.scan(original_codes[:originals], original_keys[:originals])
            found, rest = _confirm(rule, keys, steps, nearest.result()[1], gallery)
            links += found
            keys, codes, steps = keys[rest], codes[rest], steps[rest]
        if len(keys):
            found, kept = _among_themselves(rule, keys.tolist(), steps)
            links += found
            fresh = slice(originals, originals + len(kept))
            original_codes[fresh], original_keys[fresh] = codes[kept], keys[kept]
            originals = fresh.stop
    return _named(links, snapshot, snapshot)


def find_between(
    snapshot: Snapshot, reference: Snapshot, model: Model, rule: Rule
) -> list[Duplicate]:
    """Every shape of `reference`, which was built with `model`, counts as an original."""
    links: list[Link] = []
    for keys, _, steps in _runs(snapshot.gallery) if reference.gallery.count else ():
        _, candidates = nearest_codes(reference.gallery, model.encode(steps), CANDIDATES, None)
        links += _confirm(rule, keys, steps, candidates, reference.gallery)[0]
    return _named(links, snapshot, reference)


def _runs(gallery: Gallery) -> Iterator[tuple[Tensor, ...]]:
    keys = gallery.keys()
    for start in range(0, len(keys), _RUN_ROWS):
        run = gallery.read(keys[start : start + _RUN_ROWS])
        yield tuple(
            torch.from_numpy(a).to(gallery.device) for a in (run.keys, run.codes, run.steps)
        )


def _confirm(
    rule: Rule, keys: Tensor, steps: Tensor, candidates: Tensor, gallery: Gallery
) -> tuple[list[Link], Tensor]:
    """The links to candidates that are close enough, and a flag for each shape without one."""
    scores = rescore(rule.method, steps, candidates, lambda k: gallery.steps(k).to(steps.device))
    distances, best = (column[:, 0] for column in ranked(scores, candidates, 1))
    close = distances <= rule.threshold
    columns = (column[close].tolist() for column in (keys, best, distances))
    return list(zip(*columns, strict=True)), ~close


def _among_themselves(rule: Rule, keys: list[int], steps: Tensor) -> tuple[list[Link], list[int]]:
    """The links within one run, and the places of its originals."""
    described = rule.method.describe(steps)
    distances = rule.method.distances(described, described).cpu().numpy()
    close = np.tril(distances <= rule.threshold, k=-1)
    original = np.ones(len(keys), bool)
    links = []
    for row in np.flatnonzero(close.any(axis=1)):
        if len(choices := np.flatnonzero(close[row] & original)):
            best = choices[distances[row, choices].argmin()]
            links.append((keys[row], keys[best], float(distances[row, best])))
            original[row] = False
    return links, np.flatnonzero(original).tolist()


def _named(links: list[Link], snapshot: Snapshot, reference: Snapshot) -> list[Duplicate]:
    """Group by group, in the order of adding."""
    if not links:
        return []
    copies, originals, distances = zip(*sorted(links, key=lambda link: link[1::-1]), strict=True)
    return list(map(Duplicate, snapshot.ids(copies), reference.ids(originals), distances))
