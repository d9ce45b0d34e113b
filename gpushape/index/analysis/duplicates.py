"""Finds copies of a shape, however they were moved, turned, mirrored or rescaled.

Shapes are taken in the order of adding. One that overlays an earlier original within the threshold
is its duplicate; any other is an original itself. So groups never chain: each duplicate is close to
the very shape that would be kept in its place.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.searching.scan import nearest_codes
from gpushape.index.storage.gallery import Gallery, has_room
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.nearest import Nearest, code_distances
from gpushape.matching.overlay import overlay_gaps
from gpushape.methods import Model
from gpushape.options import Invariance

THRESHOLD = 0.013  # of the RMS radius; scripts/benchmarks/indexing.py measures what it finds
CANDIDATES = 4  # the originals with the nearest codes, which are then overlaid
_RUN_ROWS = 2048

Link = tuple[int, int, float]  # the key of a duplicate, that of its original, and their gap


class Duplicate(NamedTuple):
    id: Id
    original: Id
    distance: float  # the RMS gap between the overlaid outlines, as a share of the RMS radius


@dataclass(frozen=True)
class Rule:
    threshold: float
    invariance: Invariance

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < 1:
            raise InputError(f"threshold must be at least 0 and below 1, not {self.threshold!r}")

    def gaps(self, steps: Tensor, candidates: Tensor) -> Tensor:
        """Steps [M,n,2] and [M,K,n,2] -> [M,K], which is inf wherever it exceeds the threshold."""
        pairs = steps[:, None].expand_as(candidates).flatten(0, 1), candidates.flatten(0, 1)
        gaps = overlay_gaps(*pairs, self.invariance.mirror, self.threshold).view(
            candidates.shape[:2]
        )
        return gaps.where(gaps <= self.threshold, torch.inf)


def find_within(snapshot: Snapshot, rule: Rule) -> list[Duplicate]:
    gallery = snapshot.gallery
    if not gallery.count:
        return []
    width = gallery.codes_of(gallery.keys()[:1]).shape[1]
    home = gallery.device if has_room(gallery.device, gallery.count * width) else "cpu"
    original_codes = torch.empty(gallery.count, width, dtype=torch.int8, device=home)
    original_keys = torch.empty(gallery.count, dtype=torch.int64, device=home)
    originals = 0
    links: list[Link] = []
    for keys, shapes in _runs(gallery):
        codes, steps = cast(Tensor, shapes.codes), shapes.steps
        if originals:
            nearest = Nearest(codes, CANDIDATES)
            nearest.scan(original_codes[:originals], original_keys[:originals])
            found, rest = _confirm(rule, keys, steps, nearest.result()[1], gallery)
            links += found
            keys, codes, steps = keys[rest], codes[rest], steps[rest]
        if len(keys):
            found, kept = _among_themselves(rule, keys.tolist(), codes, steps)
            links += found
            fresh = slice(originals, originals + len(kept))
            original_codes[fresh], original_keys[fresh] = codes[kept], keys[kept]
            originals = fresh.stop
    return _named(links, snapshot, snapshot)


def find_between(
    snapshot: Snapshot, reference: Snapshot, model: Model, rule: Rule
) -> list[Duplicate]:
    """Every shape of `reference`, which was built with `model`, counts as an original."""
    gallery = reference.gallery
    links: list[Link] = []
    for keys, shapes in _runs(snapshot.gallery) if gallery.count else ():
        shapes = replace(shapes, codes=None).to(gallery.device)
        candidates = nearest_codes(gallery, model.embedding.codes(shapes), CANDIDATES, None).keys
        links += _confirm(rule, keys.to(gallery.device), shapes.steps, candidates, gallery)[0]
    return _named(links, snapshot, reference)


def _runs(gallery: Gallery) -> Iterator[tuple[Tensor, Shapes]]:
    for keys in torch.from_numpy(gallery.keys()).split(_RUN_ROWS):
        yield keys.to(gallery.device), gallery.read(keys)


def _confirm(
    rule: Rule, keys: Tensor, steps: Tensor, candidates: Tensor, gallery: Gallery
) -> tuple[list[Link], Tensor]:
    """The links to candidates that are close enough, and a flag for each shape without one."""
    outlines = gallery.read(candidates.flatten()).steps.unflatten(0, candidates.shape)
    gaps, best = rule.gaps(steps, outlines).min(dim=1)
    close = gaps.isfinite()
    columns = keys, candidates.gather(1, best[:, None])[:, 0], gaps
    return list(zip(*(column[close].tolist() for column in columns), strict=True)), ~close


def _among_themselves(
    rule: Rule, keys: list[int], codes: Tensor, steps: Tensor
) -> tuple[list[Link], list[int]]:
    """The links within one run, and the places of its originals."""
    count = len(keys)
    later = torch.ones(count, count, dtype=torch.bool, device=codes.device).triu()
    distances = code_distances(codes, codes).masked_fill_(later, torch.inf)
    nearest = distances.topk(min(CANDIDATES, count), largest=False).indices
    gaps = rule.gaps(steps, steps[nearest]).masked_fill_(later.gather(1, nearest), torch.inf)

    # Only a shape that is close to some earlier one can be a duplicate.
    original = np.ones(count, bool)
    links = []
    listed, listed_gaps, apart = (t.cpu().numpy() for t in (nearest, gaps, distances))
    for row in np.flatnonzero(np.isfinite(listed_gaps).any(axis=1)):
        choices, offers = listed[row], np.where(original[listed[row]], listed_gaps[row], np.inf)
        if np.isinf(offers).all():  # it is close to duplicates only, so try the originals too
            earlier = np.flatnonzero(original[:row])
            choices = earlier[apart[row, earlier].argsort(kind="stable")[:CANDIDATES]]
            offers = rule.gaps(steps[row, None], steps[choices][None])[0].cpu().numpy()
        if np.isfinite(offers.min()):
            links.append((keys[row], keys[choices[offers.argmin()]], float(offers.min())))
            original[row] = False
    return links, np.flatnonzero(original).tolist()


def _named(links: list[Link], snapshot: Snapshot, reference: Snapshot) -> list[Duplicate]:
    """Group by group, in the order of adding."""
    if not links:
        return []
    copies, originals, gaps = zip(*sorted(links, key=lambda link: link[1::-1]), strict=True)
    return list(
        map(Duplicate, snapshot.catalogue.ids(copies), reference.catalogue.ids(originals), gaps)
    )
