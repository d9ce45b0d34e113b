"""An index's vectors and neighbour graph, for other libraries; and search by vector."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.tiling import tile_results
from gpushape.descriptors.projection import CODE_SCALE, DIMENSIONS, to_int8
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.geometry.arrays import Array
from gpushape.index.analysis.graph import (
    RESCORED,
    check_count,
    coder_of,
    codes_of,
    graph_within,
    rescored,
)
from gpushape.index.results import Results
from gpushape.index.searching.queries import Queries
from gpushape.index.searching.scan import Ranking
from gpushape.index.storage.gallery import Allowed
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io import Skipped
from gpushape.matching.nearest import Nearest
from gpushape.methods import Method
from gpushape.options import Invariance
from gpushape.tables import Table, Tabular

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class NeighbourGraph(Tabular):
    """Each shape's nearest others, on the CPU. As a table, it has a row for each link."""

    ids: list[Id] = field(repr=False)
    neighbours: Tensor = field(repr=False)  # int64 [N,K]: places in `ids`, nearest first
    distances: Tensor = field(repr=False)  # float32 [N,K]
    recall: float  # the share of the nearest codes that were found, in a sample; 1 if exact

    def to_sparse(self) -> "csr_array":
        """The distances [N,N], as scikit-learn's `metric="precomputed"` takes them."""
        from scipy.sparse import csr_array

        count, depth = self.neighbours.shape
        columns = self.distances.flatten().numpy(), self.neighbours.flatten().numpy()
        return csr_array((*columns, np.arange(count + 1) * depth), (count, count), copy=True)

    def table(self) -> Table:
        count, depth = self.neighbours.shape
        columns = {
            "id": [id_ for id_ in self.ids for _ in range(depth)],
            "rank": [*range(1, depth + 1)] * count,
            "neighbour": [self.ids[place] for place in self.neighbours.flatten().tolist()],
            "distance": self.distances.flatten().tolist(),
        }
        return Table(columns, types={"id": Id, "rank": int, "neighbour": Id, "distance": float})


def neighbour_graph(snapshot: Snapshot, k: int, method: Method, allowed: Allowed) -> NeighbourGraph:
    check_count("k", k)
    if method == coder_of(snapshot, method.invariance):
        graph = graph_within(snapshot, k, allowed, method.invariance)
    else:
        deeper = graph_within(snapshot, max(2 * k, RESCORED), allowed, method.invariance)
        graph = rescored(deeper, method, snapshot).nearest(k)
    rows, distances = (c.to("cpu", copy=True) for c in (graph.neighbours, graph.distances))
    return NeighbourGraph(snapshot.catalogue.ids(graph.keys), rows, distances, graph.recall)


def stored_vectors(
    snapshot: Snapshot, ids: list[Id] | None, allowed: Allowed, outer_only: bool
) -> Tensor:
    if ids is not None and allowed is not None:
        raise InputError("give either ids or where")
    gallery, coder = snapshot.gallery, coder_of(snapshot, Invariance(outer_only=outer_only))
    if ids is None:
        return codes_of(gallery, coder, allowed).cpu().float().div_(CODE_SCALE)
    return coder.codes(gallery.read(snapshot.catalogue.keys(ids), "cpu")).float().div_(CODE_SCALE)


def search_vectors(
    snapshot: Snapshot, vectors: Array, k: int, allowed: Allowed, outer_only: bool
) -> Results:
    check_count("k", k)
    given, gallery = _checked(vectors), snapshot.gallery
    coder, valid = coder_of(snapshot, Invariance(outer_only=outer_only)), given.any(1)
    codes = _codes(given[valid].cpu().double()).to(gallery.device)

    def scan(tile: slice) -> Ranking:
        nearest = Nearest(codes[tile], k)
        for run in gallery.codes(coder, allowed):
            nearest.scan(run.codes, run.keys)
        return Ranking(*nearest.result())

    k = min(k, gallery.count)
    ranking = Ranking.cat(tile_results(scan, len(codes), (1 << 12) + 64 * k, codes.device))
    skipped = [Skipped(row, "the vector is zero") for row in (~valid).nonzero()[:, 0].tolist()]
    none = Shapes.of([])
    queries = Queries([*range(len(given))], valid, none, [{}] * len(given), skipped, none)
    return queries.results(ranking, snapshot.catalogue)


def _checked(vectors: Array) -> Tensor:
    try:
        given = vectors.detach() if isinstance(vectors, Tensor) else torch.tensor(np.array(vectors))
    except (TypeError, ValueError) as error:
        raise InputError(f"expected vectors [M,{DIMENSIONS}] of numbers: {error}") from None
    if given.ndim not in (1, 2) or given.shape[-1] != DIMENSIONS or given.is_complex():
        raise InputError(f"expected real vectors [M,{DIMENSIONS}], but got {list(given.shape)}")
    if not given.isfinite().all():
        raise InputError("the vectors hold NaN or infinity")
    return given.reshape(-1, DIMENSIONS)


def _codes(vectors: Tensor) -> Tensor:
    """A vector's length is ignored. A stored one, which rounding moved off 1, stays as it is."""
    is_stored = (vectors * CODE_SCALE - to_int8(vectors)).abs().amax(1, keepdim=True) < 1e-3
    is_stored &= vectors.norm(dim=1, keepdim=True).sub(1).abs() < 0.2
    return to_int8(vectors.where(is_stored, F.normalize(vectors, eps=1e-300)))
