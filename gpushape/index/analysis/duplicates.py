"""Finds copies of a shape, however they were moved, turned, mirrored or rescaled.

Shapes are taken in the order of adding. One that overlays an earlier original within the threshold
is its duplicate; any other is an original itself. So groups never chain: each duplicate is close to
the very shape that would be kept in its place.

Originals are proposed by their codes. Pixels shake the codes of small shapes, so those get a second
round, with originals proposed by their extents.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.analysis.graph import (
    DEPTH,
    coder_of,
    codes_of,
    graph_between,
    graph_within,
    runs,
)
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.bodies import extent_codes, is_small
from gpushape.matching.cells import nearest_rows
from gpushape.matching.nearest import code_distances
from gpushape.matching.neighbours import is_exact, neighbours_between, neighbours_within
from gpushape.matching.overlay import Glance, glance, overlay
from gpushape.options import Invariance

THRESHOLD = 0.013  # scripts/benchmarks/indexing.py measures what it finds
CANDIDATES = 4  # the originals that are proposed, and then overlaid
_CROWDED = 0.2  # nearly all copies' codes lie closer than this to their originals'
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


@dataclass(frozen=True)
class _Seen(Columns):
    """What is held of every shape. Few pairs get past it, and only those are read and overlaid."""

    keys: Tensor  # int64 [N]
    codes: Tensor  # int8 [N,D]
    glances: Glance


class _Side(NamedTuple):
    gallery: Gallery
    seen: _Seen


def find_within(snapshot: Snapshot, rule: Rule) -> list[Duplicate]:
    if not (gallery := snapshot.gallery).count:
        return []
    seen, small = _look(snapshot, rule)
    near = None
    if not is_exact(len(seen), len(seen), seen.device):
        graph = graph_within(snapshot, DEPTH, None, rule.invariance)
        near = graph.neighbours, graph.distances[:, -1] < _CROWDED
    links = _sweep(rule, _Side(gallery, seen), near, set())

    small, near = small[~np.isin(small.keys.cpu().numpy(), list(links))], None
    if not is_exact(len(small), len(small), small.device):
        near = neighbours_within(small.codes, DEPTH).rows, torch.ones_like(small.keys).bool()
    links |= _sweep(rule, _Side(gallery, small), near, {original for original, _ in links.values()})
    return _named(links, snapshot, snapshot)


def find_between(snapshot: Snapshot, reference: Snapshot, rule: Rule) -> list[Duplicate]:
    """Every shape of `reference` counts as an original."""
    if not (snapshot.gallery.count and reference.gallery.count):
        return []
    if min(snapshot.catalogue.format(), reference.catalogue.format()) == 1:  # it has no holes
        rule = replace(rule, invariance=replace(rule.invariance, outer_only=True))
    device = reference.gallery.device
    ours, our_small = (seen.to(device) for seen in _look(snapshot, rule))
    theirs, their_small = _look(reference, rule)
    graph = graph_between(snapshot, reference, CANDIDATES, rule.invariance)
    offered = graph.neighbours.to(device)

    found = neighbours_between(our_small.codes, their_small.codes, CANDIDATES).rows
    more = offered.new_full((len(offered), found.shape[1]), -1)
    more[torch.searchsorted(ours.keys, our_small.keys)] = torch.searchsorted(
        theirs.keys, their_small.keys[found]
    )
    offered, originals = torch.cat([offered, more], 1), _Side(reference.gallery, theirs)
    links: Links = {}
    for rows in runs(len(ours), _RUN_ROWS):
        copies = _Side(snapshot.gallery, ours[rows])
        fits = _fits(rule, copies, originals, offered[rows])
        links |= _links(copies, originals, offered[rows], fits)
    return _named(links, snapshot, reference)


def _look(snapshot: Snapshot, rule: Rule) -> tuple[_Seen, _Seen]:
    """All the shapes with their codes, and the small ones with their extents' codes."""
    gallery = snapshot.gallery
    codes = codes_of(gallery, coder_of(snapshot, rule.invariance))
    keys, every, small = torch.from_numpy(gallery.keys()).to(gallery.device), [], []
    for rows in runs(len(keys), _RUN_ROWS):
        shapes = rule.seen(gallery.read(keys[rows]))
        every.append(seen := _Seen(keys[rows], codes[rows], glance(shapes)))
        chosen = is_small(shapes)
        small.append(replace(seen[chosen], codes=extent_codes(shapes[chosen])))
    return _Seen.cat(every), _Seen.cat(small)


def _sweep(rule: Rule, side: _Side, near: tuple[Tensor, Tensor] | None, settled: set[int]) -> Links:
    """One round over these shapes, a run at a time. Those that are `settled` stay originals.

    A shape is offered the nearest of the originals so far. In a large collection they are taken
    from `near`: its neighbours [N,K], and whether those lie so close [N] that a copy may be beyond.
    """
    gallery, seen = side
    links: Links = {}
    is_kept = torch.zeros_like(seen.keys, dtype=torch.bool)
    is_free = ~torch.isin(seen.keys, seen.keys.new_tensor(list(settled)))
    kept, kept_codes, count = torch.empty_like(seen.keys), torch.empty_like(seen.codes), 0
    for run in runs(len(seen), _RUN_ROWS):
        rows = torch.arange(run.start, min(run.stop, len(seen)), device=seen.device)
        if count:
            offered, scans = rows.new_full((len(rows), min(CANDIDATES, count)), -1), is_free[run]
            if near:
                listed, crowded = (column[run] for column in near)
                listed = listed.gather(1, (~is_kept[listed]).byte().argsort(stable=True))
                offered = listed.where(is_kept[listed], -1)[:, : offered.shape[1]]
                scans = scans & ((offered[:, 0] < 0) | (crowded & (offered[:, -1] < 0)))
            found = nearest_rows(seen.codes[run][scans], kept_codes[:count], CANDIDATES)[1]
            offered[scans], offered[~is_free[run]] = kept[found], -1
            fits = _fits(rule, copies := _Side(gallery, seen[run]), side, offered)
            links |= _links(copies, side, offered, fits)
            rows = rows[fits[..., 0].isinf().all(1)]
        found_links, original = _among_themselves(rule, _Side(gallery, seen[rows]), is_free[rows])
        links |= found_links
        rows = rows[original]
        place = slice(count, count := count + len(rows))
        kept[place], kept_codes[place], is_kept[rows] = rows, seen.codes[rows], True
    return links


def _fits(rule: Rule, copies: _Side, originals: _Side, offered: Tensor) -> Tensor:
    """Each copy overlaid on its own rows [M,K] of `originals`, or on none for -1: [M,K,4]."""
    row, column = (offered >= 0).nonzero(as_tuple=True)
    a, b = copies.seen.glances[row], originals.seen.glances.index_select(0, offered[row, column])
    hopeful = a.is_hopeful(b, rule.threshold)
    row, column = row[hopeful], column[hopeful]
    fits = torch.full((*offered.shape, 4), torch.inf, dtype=torch.float64, device=row.device)

    def read(side: _Side, rows: Tensor) -> Shapes:
        shapes = rule.seen(side.gallery.read(side.seen.keys[rows], row.device))
        return replace(shapes, codes=None, outer_codes=None, margin=None)

    if len(row):
        pairs = read(copies, row), read(originals, offered[row, column])
        fits[row, column] = overlay(*pairs, rule.threshold, rule.invariance)
    return fits


def _links(copies: _Side, originals: _Side, offered: Tensor, fits: Tensor) -> Links:
    """From each copy that fits any of its offers to the one that it fits best."""
    gaps, columns = fits[..., 0].min(1)
    best = (rows := gaps.isfinite().nonzero()[:, 0]), columns[rows]
    found = zip(originals.seen.keys[offered[best]].tolist(), fits[best].tolist(), strict=True)
    return dict(zip(copies.seen.keys[rows].tolist(), found, strict=True))


def _among_themselves(rule: Rule, side: _Side, free: Tensor) -> tuple[Links, np.ndarray]:
    """The links within one run, and which of its shapes are originals."""
    gallery, seen = side
    keys, count = seen.keys.tolist(), len(seen)
    later = torch.ones(count, count, dtype=torch.bool, device=seen.device).triu()
    later[~free] = True
    distances = code_distances(seen.codes, seen.codes).masked_fill_(later, torch.inf)
    nearest = distances.topk(min(CANDIDATES, count), largest=False).indices
    found = _fits(rule, side, side, nearest.where(~later.gather(1, nearest), -1))

    # Only a shape that is close to some earlier one can be a duplicate.
    original = np.ones(count, bool)
    links: Links = {}
    listed, fits, apart = (t.cpu().numpy() for t in (nearest, found, distances))
    for row in np.flatnonzero(np.isfinite(fits[..., 0]).any(axis=1)):
        choices, offers = listed[row], np.where(original[listed[row], None], fits[row], np.inf)
        if np.isinf(offers[:, 0]).all():  # it is close to duplicates only, so try the originals too
            earlier = np.flatnonzero(original[:row])
            choices = earlier[apart[row, earlier].argsort(kind="stable")[:CANDIDATES]]
            offered = torch.from_numpy(choices)[None].to(seen.device)
            offers = _fits(rule, _Side(gallery, seen[int(row)]), side, offered)[0].cpu().numpy()
        if np.isfinite(offers[best := offers[:, 0].argmin(), 0]):
            links[keys[row]] = keys[choices[best]], offers[best].tolist()
            original[row] = False
    return links, original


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
