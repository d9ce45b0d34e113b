"""Finds copies of a shape, however they were moved, turned, mirrored or rescaled.

Shapes are taken in the order of adding. One that overlays an earlier original within the threshold
is its duplicate; any other is an original itself. So groups never chain: each duplicate is close to
the very shape that would be kept in its place.

Originals are proposed by their codes. Pixels shake the codes of small shapes, so those get a second
round, with originals proposed by their extents.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.searching.scan import nearest_codes
from gpushape.index.storage.gallery import Gallery, KeyedCodes, has_room
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.bodies import extent_codes, is_small
from gpushape.matching.nearest import Nearest, code_distances
from gpushape.matching.overlay import overlay
from gpushape.methods.fast import Fast
from gpushape.options import Invariance

THRESHOLD = 0.013  # scripts/benchmarks/indexing.py measures what it finds
CANDIDATES = 4  # the originals that are proposed, and then overlaid
_RUN_ROWS = 2048

Links = dict[int, tuple[int, list[float]]]  # a duplicate's key -> its original's, and the overlay


class _Pair(NamedTuple):
    id: Id
    original: Id
    distance: float  # the gap between the overlaid shapes


class Duplicate(_Pair):
    """Unpacks as (id, original, distance). The attributes take the original onto the copy."""

    mirrored: bool  # y → -y, before the turn
    rotation: float  # degrees from the x axis towards the y axis
    scale: float

    def _asdict(self) -> dict[str, Any]:  # type: ignore[misc]
        return super()._asdict() | vars(self)


@dataclass(frozen=True)
class Rule:
    threshold: float
    invariance: Invariance

    def __post_init__(self) -> None:
        if not 0 <= self.threshold < 1:
            raise InputError(f"threshold must be at least 0 and below 1, not {self.threshold!r}")

    def seen(self, shapes: Shapes) -> Shapes:
        return shapes.outer() if self.invariance.outer_only else shapes

    def overlays(self, copies: Shapes, originals: Shapes, offered: Tensor) -> Tensor:
        """Each copy on its own rows [M,K] of `originals`, or none where that is -1: [M,K,4]."""
        row, column = (offered >= 0).nonzero(as_tuple=True)
        found = torch.full((*offered.shape, 4), torch.inf, dtype=torch.float64, device=row.device)
        pairs = (replace(s, codes=None, outer_codes=None, margin=None) for s in (copies, originals))
        a, b = (s[rows] for s, rows in zip(pairs, (row, offered[row, column]), strict=True))
        found[row, column] = overlay(a, b, self.threshold, self.invariance)
        return found


def find_within(snapshot: Snapshot, rule: Rule) -> list[Duplicate]:
    gallery, keys = snapshot.gallery, snapshot.gallery.keys()
    coder, small = Fast(snapshot.model.embedding, rule.invariance), [keys[:0]]

    def noting_small(run: np.ndarray, shapes: Shapes) -> Tensor:
        small.append(run[is_small(shapes).cpu().numpy()])
        return coder.codes(shapes)

    links = _sweep(gallery, rule, keys, noting_small, set())
    rest = np.setdiff1d(np.concatenate(small), list(links))
    originals = {original for original, _ in links.values()}
    links |= _sweep(gallery, rule, rest, lambda _, shapes: extent_codes(shapes), originals)
    return _named(links, snapshot, snapshot)


def find_between(snapshot: Snapshot, reference: Snapshot, rule: Rule) -> list[Duplicate]:
    """Every shape of `reference` counts as an original."""
    if min(snapshot.catalogue.format(), reference.catalogue.format()) == 1:  # it has no holes
        rule = replace(rule, invariance=replace(rule.invariance, outer_only=True))
    gallery, coder = reference.gallery, Fast(reference.model.embedding, rule.invariance)
    foreign = snapshot.model.embedding != coder.embedding
    links: Links = {}
    extents: list[KeyedCodes] | None = None
    for keys, shapes in (
        _runs(snapshot.gallery, rule, snapshot.gallery.keys()) if gallery.count else ()
    ):
        shapes = (replace(shapes, codes=None) if foreign else shapes).to(gallery.device)
        offered = nearest_codes(gallery, coder, shapes, CANDIDATES, None).keys
        if (small := is_small(shapes)).any():
            extents = list(_extents(gallery, rule)) if extents is None else extents
            more = _nearest(extent_codes(shapes), extents).where(small[:, None], -1)
            offered = torch.cat([offered, more], 1)
        links |= _confirm(rule, keys, shapes, offered, gallery)
    return _named(links, snapshot, reference)


def _sweep(
    gallery: Gallery,
    rule: Rule,
    keys: np.ndarray,
    code: Callable[[np.ndarray, Shapes], Tensor],
    settled: set[int],
) -> Links:
    """One round over these keys. Those that are `settled` stay originals."""
    links: Links = {}
    kept, count = None, 0
    for run, shapes in _runs(gallery, rule, keys):
        coded = KeyedCodes(code(run, shapes), torch.from_numpy(run).to(gallery.device))
        if kept is None:
            room = has_room(gallery.device, len(keys) * coded.codes.shape[1])
            kept = coded.to(gallery.device if room else "cpu")[[0] * len(keys)]
        free = np.array([key not in settled for key in run.tolist()])
        if count:
            offered = _nearest(coded.codes, [kept[:count]])
            offered[~torch.from_numpy(free)] = -1
            links |= (found := _confirm(rule, run, shapes, offered, gallery))
            rest = ~np.isin(run, list(found))
            coded, shapes, free = coded[rest], shapes[rest], free[rest]
        if len(coded):
            links |= (found := _among_themselves(rule, coded, shapes, free))
            fresh = coded[[row for row, key in enumerate(coded.keys.tolist()) if key not in found]]
            place = slice(count, count := count + len(fresh))
            kept.codes[place], kept.keys[place] = fresh.codes, fresh.keys
    return links


def _runs(gallery: Gallery, rule: Rule, keys: np.ndarray) -> Iterator[tuple[np.ndarray, Shapes]]:
    for start in range(0, len(keys), _RUN_ROWS):
        run = keys[start : start + _RUN_ROWS]
        yield run, rule.seen(gallery.read(run))


def _extents(gallery: Gallery, rule: Rule) -> Iterator[KeyedCodes]:
    for keys, shapes in _runs(gallery, rule, gallery.keys()):
        if (small := is_small(shapes)).any():
            yield KeyedCodes(
                extent_codes(shapes[small]), torch.from_numpy(keys).to(small.device)[small]
            )


def _nearest(codes: Tensor, among: Iterable[KeyedCodes]) -> Tensor:
    nearest = Nearest(codes, CANDIDATES)
    for run in among:
        nearest.scan(run.codes, run.keys)
    return nearest.result()[1]


def _confirm(
    rule: Rule, keys: np.ndarray, shapes: Shapes, offered: Tensor, gallery: Gallery
) -> Links:
    """The links to the offered keys [M,K] that are close enough."""
    distinct = offered[offered >= 0].unique()
    rows = torch.searchsorted(distinct, offered).where(offered >= 0, -1)
    found = rule.overlays(shapes, rule.seen(gallery.read(distinct)), rows).cpu()
    best = torch.arange(len(keys), device="cpu"), found[..., 0].argmin(1)
    pairs = zip(keys.tolist(), offered.cpu()[best].tolist(), found[best].tolist(), strict=True)
    return {key: (original, fit) for key, original, fit in pairs if fit[0] < torch.inf}


def _among_themselves(rule: Rule, coded: KeyedCodes, shapes: Shapes, free: np.ndarray) -> Links:
    keys, count = coded.keys.tolist(), len(coded)
    later = torch.ones(count, count, dtype=torch.bool, device=coded.device).triu()
    later[~torch.from_numpy(free)] = True
    distances = code_distances(coded.codes, coded.codes).masked_fill_(later, torch.inf)
    nearest = distances.topk(min(CANDIDATES, count), largest=False).indices
    found = rule.overlays(shapes, shapes, nearest.where(~later.gather(1, nearest), -1))

    # Only a shape that is close to some earlier one can be a duplicate.
    original = np.ones(count, bool)
    links: Links = {}
    listed, fits, apart = (t.cpu().numpy() for t in (nearest, found, distances))
    for row in np.flatnonzero(np.isfinite(fits[..., 0]).any(axis=1)):
        choices, offers = listed[row], np.where(original[listed[row], None], fits[row], np.inf)
        if np.isinf(offers[:, 0]).all():  # it is close to duplicates only, so try the originals too
            earlier = np.flatnonzero(original[:row])
            choices = earlier[apart[row, earlier].argsort(kind="stable")[:CANDIDATES]]
            offered = torch.from_numpy(choices)[None].to(coded.device)
            offers = rule.overlays(shapes[int(row)], shapes, offered)[0].cpu().numpy()
        if np.isfinite(offers[best := offers[:, 0].argmin(), 0]):
            links[keys[row]] = keys[choices[best]], offers[best].tolist()
            original[row] = False
    return links


def _named(links: Links, snapshot: Snapshot, reference: Snapshot) -> list[Duplicate]:
    """Group by group, in the order of adding."""
    keys = sorted(links, key=lambda key: (links[key][0], key))
    originals = reference.catalogue.ids([links[key][0] for key in keys])
    rows = []
    for key, id_, original in zip(keys, snapshot.catalogue.ids(keys), originals, strict=True):
        gap, mirrored, rotation, scale = links[key][1]
        rows.append(row := Duplicate(id_, original, gap))
        row.mirrored, row.rotation, row.scale = bool(mirrored), rotation, scale
    return rows
