"""Sorts a collection into groups, and lays it out on a map."""

from dataclasses import dataclass, field
from typing import NamedTuple, Unpack

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.descriptors.projection import to_int8
from gpushape.errors import InputError
from gpushape.index.analysis.graph import (
    DEPTH,
    RESCORED,
    Graph,
    check_count,
    coder_of,
    codes_of,
    graph_within,
    rescored,
)
from gpushape.index.results import with_fields
from gpushape.index.searching.descriptions import MOST_KEPT
from gpushape.index.storage.gallery import Allowed
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.layout import layout
from gpushape.matching.linkage import Tree, links_of, most_linked
from gpushape.matching.nearest import paired_code_distances
from gpushape.matching.neighbours import Twins, neighbours_within
from gpushape.methods import Method, get_method
from gpushape.options import Flags
from gpushape.tables import RowList

_TILE = 1 << 15


class Member(NamedTuple):
    id: Id
    cluster: int  # from 0, the largest first
    x: float  # from 0 to 1. Only nearness on the map has meaning.
    y: float


@dataclass(eq=False, repr=False)
class Clusters(RowList[Member]):
    """A row for each shape, in the order of adding."""

    sizes: list[int] = field(default_factory=list)  # of each cluster
    typical: list[Id] = field(default_factory=list)  # each one's member that is nearest its mean
    recall: float = 1.0  # of the neighbour graph


def find_clusters(
    snapshot: Snapshot,
    count: int | None,
    method: str | Method | None,
    allowed: Allowed,
    **flags: Unpack[Flags],
) -> Clusters:
    if count is not None:
        check_count("clusters", count)
    chosen, gallery = get_method(method or "accurate", snapshot.model, **flags), snapshot.gallery
    if not len(keys := gallery.keys(allowed)):
        return Clusters(Member, [], {"id": {}})
    invariance = chosen.invariance
    codes = codes_of(gallery, coder_of(snapshot, invariance), allowed)

    # Equal shapes are one node, or they would have no neighbours but each other.
    sees_sides = not (invariance.mirror or invariance.upright)  # which codes do not
    steps = [gallery.read(keys).steps.flatten(1)] if sees_sides else []
    twins = Twins.of(torch.cat([codes, *steps], 1))
    (nodes, kinds), codes = (column.cpu().numpy() for column in twins), twins.distinct(codes)
    if count and count > len(nodes):
        raise InputError(f"cannot make {count:,} clusters of {len(nodes):,} different shapes")
    admitted = np.zeros(snapshot.catalogue.counter("next_key"), bool)
    admitted[keys[nodes]] = True
    if chosen.first_stage != "codes" and (method or sees_sides or len(nodes) <= MOST_KEPT):
        graph = rescored(graph_within(snapshot, RESCORED, admitted, invariance), chosen, snapshot)
    else:
        graph = graph_within(snapshot, DEPTH, admitted, invariance)

    group, places = _groups_and_places(graph, codes, np.bincount(kinds), count)
    group = _largest_first(group, kinds)
    ids = snapshot.catalogue.ids(keys)
    rows = list(map(Member, ids, group[kinds].tolist(), *places.cpu()[kinds].T.tolist()))
    return Clusters(
        Member,
        rows,
        with_fields(Member, rows, {"id": snapshot.catalogue}).shapes,
        np.bincount(group[kinds]).tolist(),
        [ids[row] for row in nodes[_typical(codes, group)]],
        graph.recall,
    )


def _groups_and_places(
    graph: Graph, codes: Tensor, copies: np.ndarray, count: int | None
) -> tuple[np.ndarray, Tensor]:
    if len(codes) == 1:
        return np.zeros(1, np.int64), torch.full((1, 2), 0.5, device="cpu")
    links, tree = links_of(graph.neighbours.cpu().numpy(), copies), Tree(len(codes))
    tree.grow(links, copies, np.arange(len(codes)))
    natural = most_linked(links, tree.groups())
    places = layout(links, codes, natural)
    if count is None:
        return natural, places

    # Groups with no link between them are joined by how near their means lie.
    while len((islands := np.unique(tree.groups(1), return_inverse=True))[0]) > count:
        names, island = islands
        near, ones = neighbours_within(_means(codes, island), DEPTH).rows, np.ones(len(names))
        tree.grow(links_of(near.cpu().numpy(), ones), ones, names)
    moved = most_linked(links, group := tree.groups(count))
    while len(emptied := np.setdiff1d(group, moved)):
        moved = np.where(np.isin(group, emptied), group, moved)
    return moved, places


def _largest_first(group: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Numbers the nodes' groups by how many shapes they hold, and then by their first."""
    names, firsts, sizes = np.unique(group[kinds], return_index=True, return_counts=True)
    return np.lexsort((firsts, -sizes)).argsort()[np.searchsorted(names, group)]


def _means(codes: Tensor, group: np.ndarray) -> Tensor:
    """Each group's mean direction, as a code."""
    sums = codes.new_zeros(group.max() + 1, codes.shape[1], dtype=torch.int64)
    for some, own in zip(codes.split(_TILE), torch.from_numpy(group).split(_TILE), strict=True):
        sums.index_add_(0, own.to(codes.device), some.long())
    return to_int8(F.normalize(sums.double()))


def _typical(codes: Tensor, group: np.ndarray) -> np.ndarray:
    """Each group's node that is nearest to its mean."""
    own = torch.from_numpy(group).to(codes.device)
    apart = paired_code_distances(codes, _means(codes, group), own[:, None])[:, 0]
    order = np.lexsort((apart.cpu().numpy(), group))
    return order[np.unique(group[order], return_index=True)[1]]
