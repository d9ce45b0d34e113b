"""Each shape's nearest others: the one graph that every survey of a collection starts from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.searching.descriptions import Descriptions
from gpushape.index.storage.gallery import Allowed, Gallery
from gpushape.index.storage.snapshot import Snapshot
from gpushape.matching.neighbours import neighbours_between, neighbours_within
from gpushape.methods import Method
from gpushape.methods.fast import Fast
from gpushape.methods.method import DESCRIBED_BYTES
from gpushape.options import DEFAULT_INVARIANCE, Invariance

DEPTH = 16  # neighbours are found at least this deep, so that one graph serves most questions
RESCORED = 32  # nearest codes, among which another method finds its own nearest
MOST_LINKS = 10**9  # 12 GB of neighbours and distances


@dataclass(frozen=True)
class Graph:
    """Its tensors are on the gallery's device, and may be shared: do not change them in place."""

    keys: np.ndarray  # int64 [N], ascending: the shapes whose neighbours these are
    among: np.ndarray  # int64 [M], ascending: the shapes that may be neighbours
    neighbours: Tensor  # int64 [N,K]: places in `among`, nearest first; never the shape itself
    distances: Tensor  # float32 [N,K]
    recall: float  # the share of the nearest codes that were found, in a sample; 1 if exact

    def nearest(self, k: int) -> "Graph":
        return replace(self, neighbours=self.neighbours[:, :k], distances=self.distances[:, :k])

    def rows(self, rows: np.ndarray) -> "Graph":
        """The neighbours of some shapes only."""
        neighbours, distances = self.neighbours[rows], self.distances[rows]
        return replace(self, keys=self.keys[rows], neighbours=neighbours, distances=distances)


_last: WeakKeyDictionary[Gallery, tuple[Fast, int, Graph]] = WeakKeyDictionary()


def graph_within(
    snapshot: Snapshot, k: int, allowed: Allowed = None, invariance: Invariance = DEFAULT_INVARIANCE
) -> Graph:
    """The `k` nearest codes to each allowed shape among the others, or all if there are fewer.

    A revision's last graph is kept, so that asking again costs nothing.
    """
    gallery, coder = snapshot.gallery, coder_of(snapshot, invariance)
    keys = gallery.keys(allowed)
    if len(keys) * min(k, len(keys)) > MOST_LINKS:
        raise InputError(f"{len(keys):,} × {k:,} neighbours are over the limit of {MOST_LINKS:,}")
    last_coder, depth, graph = _last.get(gallery, (None, 0, None))
    if not (graph and last_coder == coder and depth >= k and np.array_equal(graph.keys, keys)):
        found = neighbours_within(codes_of(gallery, coder, allowed), depth := max(k, DEPTH))
        _last[gallery] = coder, depth, (graph := Graph(keys, keys, *found))
    return graph.nearest(k)


def graph_between(
    snapshot: Snapshot,
    reference: Snapshot,
    k: int,
    invariance: Invariance,
) -> Graph:
    """The same, among all the shapes of `reference`, and by its model."""
    gallery, coder = snapshot.gallery, coder_of(reference, invariance)
    keys, theirs = gallery.keys(), codes_of(reference.gallery, coder)

    def recode(tile: slice) -> Tensor:
        return coder.codes(uncoded(gallery.read(keys[tile])))

    if coder.accepts_codes_of(snapshot.model.embedding):
        ours = codes_of(gallery, coder)
    else:
        ours = map_tiles(recode, len(keys), DESCRIBED_BYTES, gallery.device)
    found = neighbours_between(ours, theirs.to(ours.device), k)
    return Graph(keys, reference.gallery.keys(), *found)


def rescored(graph: Graph, method: Method, snapshot: Snapshot) -> Graph:
    """The same neighbours within one index, measured and ordered by `method`. That is costly."""
    if not graph.neighbours.numel():
        return graph
    device = graph.neighbours.device
    keys, among = (torch.from_numpy(k).to(device) for k in (graph.keys, graph.among))
    used = torch.cat([keys[:, None], candidates := among[graph.neighbours]], 1)
    descriptions = descriptions_of(snapshot, method).keeping(used, used.numel())
    distances, order = scores_among(descriptions, keys, candidates).sort(dim=1, stable=True)
    return replace(graph, neighbours=graph.neighbours.gather(1, order), distances=distances)


def descriptions_of(snapshot: Snapshot, method: Method) -> Descriptions:
    def read(keys: Tensor) -> Shapes:
        shapes = snapshot.gallery.read(keys)
        return shapes if method.accepts_codes_of(snapshot.model.embedding) else uncoded(shapes)

    return Descriptions(method, read)


def scores_among(descriptions: Descriptions, keys: Tensor, candidates: Tensor) -> Tensor:
    """Distances [M,K] from each of some stored shapes to its own candidates."""

    def score(tile: slice) -> Tensor:
        described, rows = descriptions.of(keys[tile])
        return descriptions.scores(described[rows], candidates[tile])

    return map_tiles(score, len(keys), DESCRIBED_BYTES, keys.device)


def coder_of(snapshot: Snapshot, invariance: Invariance) -> Fast:
    """Codes cannot tell mirror images apart, unless they are upright."""
    return Fast(snapshot.model.embedding, replace(invariance, mirror=True))


def codes_of(gallery: Gallery, coder: Fast, allowed: Allowed = None) -> Tensor:
    """int8 [N,D], in the order of the keys."""
    pieces = [run.codes.to(gallery.device) for run in gallery.codes(coder, allowed)]
    return torch.cat(pieces or [coder.codes(Shapes.of([])).to(gallery.device)])


def check_count(name: str, count: int) -> None:
    if not (hasattr(count, "__index__") and count >= 1):
        raise InputError(f"{name} must be a whole number of at least 1, not {count!r}")


def runs(count: int, rows: int) -> Iterator[slice]:
    return (slice(start, start + rows) for start in range(0, count, rows))


def uncoded(shapes: Shapes) -> Shapes:
    return replace(shapes, codes=None, outer_codes=None)
