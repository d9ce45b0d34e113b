"""Distances between all pairs of shapes."""

from typing import Any

import torch
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.errors import InputError
from gpushape.geometry import as_contours, pack
from gpushape.matching.diffusion import lcdp
from gpushape.methods.method import Method
from gpushape.methods.model import ModelLike
from gpushape.methods.named import get_method

MAX_PAIRS = 10**10  # 40 GB of distances


@cpu_for_mps
def pairwise(
    queries: Any,
    gallery: Any = None,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    mirror: bool = True,
    rerank: str | None = None,
) -> Tensor:
    """Distances float32 [M,N] from `queries` to `gallery` (by default themselves).

    Both take masks, outlines or `Contours`, and the result is on the queries' device. An empty mask
    is infinitely far from everything. `rerank="lcdp"` diffuses the matrix of a collection.
    """
    if rerank not in (None, "lcdp"):
        raise InputError(f"rerank must be 'lcdp' or None, not {rerank!r}")
    if rerank and gallery is not None:
        raise InputError("rerank needs all pairs of one collection; for queries, use an index")
    chosen = get_method(method, model, mirror)
    first = as_contours(queries)
    second = first if gallery is None else as_contours(gallery, first.points.device)
    if len(first) * len(second) > MAX_PAIRS:
        raise InputError(
            f"{len(first):,} × {len(second):,} distances are more than the limit of "
            f"{MAX_PAIRS:,}; search an index instead"
        )
    a = chosen.describe(pack(first).steps)
    distances = chosen.distances(a, a if second is first else chosen.describe(pack(second).steps))
    distances[~first.valid] = torch.inf
    distances[:, ~second.valid] = torch.inf
    return lcdp(distances) if rerank else distances
