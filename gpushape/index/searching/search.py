"""The course of a search: scan, re-score the shortlist, re-rank."""

import math
import operator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import parallel_tiles, tiled
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.searching.descriptions import MOST_KEPT, Descriptions
from gpushape.index.searching.neighbourhood import widened
from gpushape.index.searching.pool import Pool, pool_size
from gpushape.index.searching.scan import Ranking, nearest_codes, nearest_described
from gpushape.index.searching.shortlist import FIRST, WHOLE, shortlist
from gpushape.index.storage.gallery import Allowed, Gallery
from gpushape.index.team import Team
from gpushape.methods import Method, Model
from gpushape.methods.fast import Fast
from gpushape.methods.method import DESCRIBED_BYTES
from gpushape.methods.rerank import rerank
from gpushape.options import Rerank, check_choice

DEFAULT_K = 10
NEIGHBOURHOOD = 150  # how many shapes LCDP diffuses over for a query
_SPARE = 32  # all pairs may be found by products, whose rounding could reorder the last few
_FIRST_RADIUS_K = 32
_USUAL_GROWTH = 3  # of a shortlist, beyond its first round


@dataclass(frozen=True)
class Plan:
    """A search's settings, checked."""

    model: Model  # the index's
    method: Method
    k: int | None
    radius: float | None
    rerank: Rerank | None
    shortlist: int | None
    allowed: Allowed

    def __post_init__(self) -> None:
        for name, value in (("k", self.k), ("shortlist", self.shortlist)):
            if value is not None and not (hasattr(value, "__index__") and value >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        if self.radius is not None and not self.radius >= 0:
            raise InputError(f"radius must be 0 or more, not {self.radius!r}")
        check_choice("rerank", self.rerank, ("lcdp", None))
        if self.rerank and self.radius is not None:
            raise InputError("a radius cannot be used with rerank, whose distances are relative")

    @cached_property
    def shares_codes(self) -> bool:
        return self.method.accepts_codes_of(self.model.embedding)

    @cached_property
    def coder(self) -> Fast:
        return Fast.before(self.method, self.model.embedding)

    @property
    def first_stage(self) -> str:
        foreign = self.method.first_stage == "codes" and not self.shares_codes
        return "everything" if foreign else self.method.first_stage

    def kept(self, k: int) -> int:
        return max(k, NEIGHBOURHOOD) if self.rerank else k

    @property
    def adapts(self) -> bool:
        return self.first_stage == "shortlist" and self.shortlist is None

    def first_scored(self, k: int) -> int:
        return max(self.kept(k), FIRST, 2 * k)

    def scanned(self, k: int, total: int) -> int:
        if self.adapts:
            return pool_size(self.first_scored(k), total)
        if self.first_stage == "shortlist":
            return min(max(self.kept(k), self.shortlist or 0), total)
        return min(self.kept(k) + _SPARE * (self.first_stage == "everything"), total)

    def usable(self, shapes: Shapes) -> Shapes:
        return shapes if self.shares_codes else replace(shapes, codes=None, outer_codes=None)

    def descriptions(self, gallery: Gallery) -> Descriptions:
        return Descriptions(self.method, lambda keys: self.usable(gallery.read(keys)))


def search(gallery: Gallery, team: Team, plan: Plan, queries: Shapes) -> Ranking:
    """Each query's matches. Where lists differ in length, the distances end in inf."""
    total = gallery.count if plan.allowed is None else int(plan.allowed.sum())
    limit = min(total, operator.index(plan.k or (DEFAULT_K if plan.radius is None else total)))
    if limit == 0 or len(queries) == 0:
        return Ranking.empty(len(queries), queries.device)
    if plan.first_stage != "everything" and queries.codes is None:
        queries = plan.coder.attach(queries, whole=plan.adapts)

    def top(queries: Shapes, k: int) -> Ranking:
        count = plan.scanned(k, total)
        query_bytes = count * (20 if plan.adapts else 64)  # most of a pool is never sorted again
        query_bytes += 1 << 12 if plan.first_stage == "codes" else DESCRIBED_BYTES
        most = MOST_KEPT // plan.kept(k) + 1 if plan.rerank and total > MOST_KEPT else None

        def top_of(rows: slice) -> Ranking:
            # Each rank scans its shard for all queries, and then refines its share of the queries.
            scans = team.map(_scan, [(gallery, plan, queries[rows], count)] * team.size)
            tile, scanned = queries[rows], Ranking.merged(scans, count)
            shares = [(gallery, plan, tile[s], scanned[s], k) for s in team.shares(len(tile))]
            return Ranking.cat(team.map(_refine, shares))

        return Ranking.cat(list(tiled(top_of, len(queries), query_bytes, queries.device, most)))

    if plan.radius is None:
        return top(queries, limit)
    # Queries whose every match lies within the radius ask again, for more.
    found = top(queries, k := min(_FIRST_RADIUS_K, limit))
    while k < limit and (again := found.distances[:, -1] <= plan.radius).any():
        more = top(queries[again], k := min(8 * k, limit))
        padding = 0, k - found.keys.shape[1]
        found = Ranking(F.pad(found.distances, padding, value=math.inf), F.pad(found.keys, padding))
        found.distances[again], found.keys[again] = more.distances, more.keys
    within = found.distances <= plan.radius
    width = int(within.sum(dim=1).max())
    return Ranking(found.distances.where(within, math.inf)[:, :width], found.keys[:, :width])


def _scan(team: Team, gallery: Gallery, plan: Plan, queries: Shapes, count: int) -> Ranking:
    shard = gallery.shard(team.rank, team.size)
    if plan.first_stage != "everything":
        return nearest_codes(shard, plan.coder, queries, count, plan.allowed)
    keys: Tensor = torch.from_numpy(shard.keys(plan.allowed)).to(queries.device)
    own = plan.method.describe(plan.usable(queries))
    return nearest_described(plan.descriptions(shard), own, keys, count)


def _refine(
    team: Team, gallery: Gallery, plan: Plan, queries: Shapes, found: Ranking, k: int
) -> Ranking:
    if len(queries) and (plan.first_stage != "codes" or plan.rerank):
        own = plan.method.describe(plan.usable(queries))
        if plan.first_stage != "codes":
            found = _rescored(gallery, plan, queries, own, found, k)
        if plan.rerank:
            found = _reranked(gallery, plan, own, found)
    return Ranking(found.distances[:, :k], found.keys[:, :k])


def _rescored(
    gallery: Gallery, plan: Plan, queries: Shapes, own: Columns, found: Ranking, k: int
) -> Ranking:
    first, width = plan.first_scored(k), found.keys.shape[1]
    grows = plan.adapts and width > max(first, WHOLE)
    uses = len(queries) * (_USUAL_GROWTH * first if grows else width)
    scores = plan.descriptions(gallery).keeping(found.keys, uses).scores

    def rescore(rows: slice) -> Ranking:
        some, nearest = own[rows], found[rows]
        if not grows:
            return Ranking.best(scores(some, nearest.keys), nearest.keys, plan.kept(k))
        pool = Pool.of(nearest, queries[rows], gallery, plan.method, plan.model)
        scored = shortlist(pool, lambda asking, keys: scores(some[asking], keys), first, k)
        return Ranking.best(scored.distances, scored.keys, plan.kept(k))

    query_bytes = 192 * width + DESCRIBED_BYTES * FIRST // 2
    return Ranking.cat(parallel_tiles(rescore, len(queries), query_bytes, queries.device, fewest=1))


def _reranked(gallery: Gallery, plan: Plan, own: Columns, found: Ranking) -> Ranking:
    keys = widened(gallery, plan.coder, found.keys, plan.allowed)
    theirs, rows = plan.descriptions(gallery).of(keys)
    graphs = torch.cat([torch.arange(len(own), device=rows.device)[:, None], rows + len(own)], 1)
    distances, order = rerank(plan.method, own.cat([own, theirs]), graphs).sort(dim=1, stable=True)
    return Ranking(distances, keys.gather(1, order))
