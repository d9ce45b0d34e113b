"""Checks a segmentation data set for five kinds of fault, and ranks what it finds."""

from contextlib import nullcontext, suppress

import numpy as np

from gpushape.errors import InputError
from gpushape.index.analysis.audit.broken import find_broken
from gpushape.index.analysis.audit.census import FEWEST_PEERS, Census, Peers, take_census
from gpushape.index.analysis.audit.findings import Finding, Findings
from gpushape.index.analysis.audit.kinship import Kinship
from gpushape.index.analysis.audit.labels import Vote, find_labels, suspects
from gpushape.index.analysis.audit.leaks import find_leaks
from gpushape.index.analysis.audit.repeated import find_repeated
from gpushape.index.analysis.audit.strays import Spacing, find_strays
from gpushape.index.analysis.graph import coder_of, codes_of, graph_within, rescored
from gpushape.index.analysis.labels import LabelSource, StoredLabels, stored_labels
from gpushape.index.storage.gallery import Allowed
from gpushape.index.storage.snapshot import Snapshot
from gpushape.methods import get_method
from gpushape.options import Invariance

_VOTERS = 16
_CUT_OFF = 0.5  # of the score of an odd shape that the edge of its picture may explain

Faults = dict[str, dict[int, Finding]]  # for each kind, by row


def audit(
    snapshot: Snapshot,
    other: Snapshot | None,
    how: LabelSource | None,
    allowed: Allowed,
    invariance: Invariance,
) -> Findings:
    """`how` says where classes come from, if there are any."""
    found = Findings(Finding, [], {})
    if not len(keys := snapshot.gallery.keys(allowed)):
        return found
    labels, census = _labels(snapshot, how, allowed, keys), take_census(snapshot, keys)
    found.audited, found.labels = len(keys), labels.how or None
    found.classes, found.quiet = list(labels.names), list(labels.names)
    if other:
        found.add("leak", find_leaks(snapshot, other, census, invariance))
    if census.picture.max() >= 0:
        found.add("repeated", find_repeated(snapshot, census))

    peers, faults = Peers(np.full(len(keys), -1)), Faults()
    if len(keys) >= FEWEST_PEERS:
        graph = graph_within(snapshot, _VOTERS, allowed, invariance)
        codes = codes_of(snapshot.gallery, coder_of(snapshot, invariance), allowed)
        vote = Vote.of(graph, labels)
        # Classes that shape says nothing about, such as the numbers of cells, count as one.
        kinship = Kinship.of(graph, vote.classes * (telling := vote.is_telling()), codes)
        peers = Peers(labels.classes) if telling else peers
        spacing = Spacing.of(peers, graph, kinship)
        if telling:
            method = get_method("accurate", snapshot.model, **vars(invariance))
            measured = rescored(suspects(graph, kinship, vote, spacing), method, snapshot)
            faults["label"], found.quiet = dict(find_labels(census, vote, measured)), vote.quiet()
        faults["outlier"] = dict(find_strays(census, peers, spacing, labels.names))
    _add_faults(found, {"broken": dict(find_broken(census, peers)), **faults}, census, peers)
    found.rows.sort(key=lambda row: -row.score)
    found.look_up(snapshot.catalogue, (other or snapshot).catalogue)
    return found


def _labels(
    snapshot: Snapshot, how: LabelSource | None, allowed: Allowed, keys: np.ndarray
) -> StoredLabels:
    """Labels that were asked for must exist."""
    if how is not None:
        with suppress(InputError) if how == "auto" else nullcontext():
            return stored_labels(snapshot, how, allowed)
    return StoredLabels(keys, np.full(len(keys), -1), [], "")


def _add_faults(found: Findings, faults: Faults, census: Census, peers: Peers) -> None:
    """A shape gets the first fault that it has: a speck is an outlier too, but that says less."""
    touching = census.touches_border.astype(int)
    cut_off = touching > peers.quantile(touching, 0.5)
    seen: set[int] = set()
    for kind, by_row in faults.items():
        for row in by_row:
            if cut_off[row] and kind != "label":
                by_row[row] = by_row[row].lowered(_CUT_OFF, "at the picture's edge")
        found.add(kind, (finding for row, finding in by_row.items() if row not in seen))
        seen.update(by_row)
