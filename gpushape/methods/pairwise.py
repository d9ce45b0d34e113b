"""Distances between all pairs of shapes."""

from typing import Unpack

import torch
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.gradients import warn_of_gradients
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.matching.diffusion import lcdp
from gpushape.methods.method import Method
from gpushape.methods.model import ModelLike
from gpushape.methods.named import get_method
from gpushape.options import Flags, Rerank, check_choice

MAX_PAIRS = 10**10  # 40 GB of distances


@cpu_for_mps
def pairwise(
    queries: AnyShapes,
    gallery: AnyShapes | None = None,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    rerank: Rerank | None = None,
    neighbours: int | None = None,
    **flags: Unpack[Flags],
) -> Tensor:
    """Measures every query against every shape of `gallery`, or of the queries: float32 [M,N].

    Both take shapes of any kind, and the result is on the queries' device. An empty mask
    is infinitely far from everything. `rerank="lcdp"` diffuses the matrix of a collection,
    and `neighbours` fixes its `k`.

    >>> pairwise(masks[:2], masks).argmin(1).tolist()
    [0, 1]
    """
    check_reranking(rerank, neighbours)
    if rerank and gallery is not None:
        raise InputError("rerank needs all pairs of one collection; for queries, use an index")
    warn_of_gradients("pairwise", queries, gallery)
    chosen = get_method(method, model, **flags)
    first = contours_of(queries)
    second = first if gallery is None else contours_of(gallery, first.points.device)
    if len(first) * len(second) > MAX_PAIRS:
        raise InputError(
            f"{len(first):,} × {len(second):,} distances are more than the limit of "
            f"{MAX_PAIRS:,}; search an index instead"
        )
    a = chosen.describe(Shapes.of(first))
    distances = chosen.distances(a, a if second is first else chosen.describe(Shapes.of(second)))
    distances[~first.valid] = torch.inf
    distances[:, ~second.valid] = torch.inf
    return lcdp(distances, neighbours) if rerank else distances


def check_reranking(rerank: Rerank | None, neighbours: int | None) -> None:
    check_choice("rerank", rerank, ("lcdp", None))
    if neighbours is not None and not (rerank and neighbours >= 1):
        raise InputError(f"neighbours needs rerank, and must be at least 1, not {neighbours}")
