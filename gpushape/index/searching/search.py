"""The steps of a search: scan, re-score the shortlist, re-rank."""

import math
import operator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.tiling import tiled
from gpushape.errors import InputError
from gpushape.index.searching.neighbourhood import widened
from gpushape.index.searching.scoring import (
    DESCRIBED_BYTES,
    Ranking,
    merged,
    nearest_codes,
    nearest_outlines,
    ranked,
    rescore,
)
from gpushape.index.storage.gallery import Gallery
from gpushape.index.storage.records import SegmentRecord
from gpushape.index.storage.store import Store
from gpushape.index.team import Team
from gpushape.methods import Method, Model, get_method, rerank

DEFAULT_K = 10
SHORTLIST = 200  # how many of the nearest codes the alignment methods re-score
SHORTLIST_PER_RESULT = 4
NEIGHBOURHOOD = 150  # how many shapes LCDP diffuses over for a query
_SPARE = 32  # `apbap` scans by products, whose rounding could reorder its last few matches
_FIRST_RADIUS_K = 32


@dataclass(frozen=True)
class Plan:
    """A search's settings, checked."""

    model: Model
    method: str
    mirror: bool
    k: int | None
    radius: float | None
    rerank: str | None
    shortlist: int | None

    def __post_init__(self) -> None:
        self.scorer()
        for name, value in (("k", self.k), ("shortlist", self.shortlist)):
            if value is not None and not (hasattr(value, "__index__") and value >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        if self.radius is not None and not self.radius >= 0:
            raise InputError(f"radius must be 0 or more, not {self.radius!r}")
        if self.rerank not in (None, "lcdp"):
            raise InputError(f"rerank must be 'lcdp' or None, not {self.rerank!r}")
        if self.rerank and self.radius is not None:
            raise InputError("a radius cannot be used with rerank, whose distances are relative")

    def scorer(self) -> Method:
        return get_method(self.method, self.model, self.mirror)

    def kept(self, k: int) -> int:
        return max(k, NEIGHBOURHOOD) if self.rerank else k

    def scanned(self, k: int) -> int:
        if self.method in ("fast", "apbap"):
            return self.kept(k) + _SPARE * (self.method == "apbap")
        return max(self.kept(k), self.shortlist or max(SHORTLIST, SHORTLIST_PER_RESULT * k))


def search(
    gallery: Gallery, team: Team, plan: Plan, steps: Tensor, allowed: Tensor | None
) -> Ranking:
    """Each query's matches. Where lists differ in length, the distances end in inf."""
    total = gallery.count if allowed is None else int(allowed.sum())
    limit = min(total, operator.index(plan.k or (DEFAULT_K if plan.radius is None else total)))
    if limit == 0 or len(steps) == 0:
        none = torch.empty(len(steps), 0, device=steps.device)
        return none.float(), none.long()

    def top(steps: Tensor, k: int) -> Ranking:
        count = min(plan.scanned(k), total)
        query_bytes = 64 * count + (1 << 12 if plan.method == "fast" else DESCRIBED_BYTES)

        def top_of(rows: slice) -> Ranking:
            return _top(gallery, team, plan, steps[rows], k, count, allowed)

        tiles = tiled(top_of, len(steps), query_bytes, steps.device)
        distances, keys = map(torch.cat, zip(*tiles, strict=True))
        return distances, keys

    if plan.radius is None:
        return top(steps, limit)
    # Queries whose every match lies within the radius ask again, for more.
    k = min(_FIRST_RADIUS_K, limit)
    distances, keys = top(steps, k)
    while k < limit and (again := distances[:, -1] <= plan.radius).any():
        k = min(8 * k, limit)
        padding = (0, k - keys.shape[1])
        distances = torch.nn.functional.pad(distances, padding, value=math.inf)
        keys = torch.nn.functional.pad(keys, padding)
        distances[again], keys[again] = top(steps[again], k)
    within = distances <= plan.radius
    width = int(within.sum(dim=1).max())
    return distances.where(within, math.inf)[:, :width], keys[:, :width]


def _top(
    gallery: Gallery,
    team: Team,
    plan: Plan,
    steps: Tensor,
    k: int,
    count: int,
    allowed: Tensor | None,
) -> Ranking:
    if team.size == 1:
        scanned = _scan(gallery, plan, count, steps, allowed)
        return _refine(gallery, plan, k, allowed, steps, *scanned)

    # Each rank scans its shard for all queries, and then refines its share of the queries.
    common = (gallery.store, gallery.records, plan)
    shards = team.map(_scan_shard, [(*common, count, steps.cpu(), allowed)] * team.size)
    inputs = [tensor.cpu().numpy() for tensor in (steps, *merged(shards, count))]
    shares = zip(*(np.array_split(array, team.size) for array in inputs), strict=True)
    refined = team.map(_refine_share, [(*common, k, allowed, *share) for share in shares])
    distances, keys = map(torch.cat, zip(*filter(None, refined), strict=True))
    return distances.to(steps.device), keys.to(steps.device)


def _scan(
    gallery: Gallery, plan: Plan, count: int, steps: Tensor, allowed: Tensor | None
) -> Ranking:
    """The `count` best by an exact method, or else the shortlist."""
    if plan.method == "apbap":
        return nearest_outlines(gallery, plan.scorer(), steps, count, allowed)
    return nearest_codes(gallery, plan.model.encode(steps), count, allowed)


def _refine(
    gallery: Gallery,
    plan: Plan,
    k: int,
    allowed: Tensor | None,
    steps: Tensor,
    distances: Tensor,
    keys: Tensor,
) -> Ranking:
    method = plan.scorer()
    if plan.method != "fast":
        distances, keys = ranked(rescore(method, steps, keys, gallery.steps), keys, plan.kept(k))
    if plan.rerank:
        keys = widened(gallery, keys, allowed)
        distinct, places = keys.unique(return_inverse=True)
        diffused = rerank(method, steps, gallery.steps(distinct), places)
        distances, order = diffused.sort(dim=1, stable=True)
        keys = keys.gather(1, order)
    return distances[:, :k], keys[:, :k]


def _scan_shard(
    team: Team,
    store: Store,
    listed: list[SegmentRecord],
    plan: Plan,
    count: int,
    steps: Tensor,
    allowed: Tensor | None,
) -> Ranking:
    shard = team.gallery(store, listed).shard(team.rank, team.size)
    distances, keys = _scan(shard, plan, count, steps.to(team.device), allowed)
    return distances.cpu(), keys.cpu()


def _refine_share(
    team: Team,
    store: Store,
    listed: list[SegmentRecord],
    plan: Plan,
    k: int,
    allowed: Tensor | None,
    *share: np.ndarray,
) -> Ranking | None:
    if len(share[0]) == 0:
        return None
    tensors = (torch.from_numpy(array).to(team.device) for array in share)
    distances, keys = _refine(team.gallery(store, listed), plan, k, allowed, *tensors)
    return distances.cpu(), keys.cpu()
