"""Retrieval scores in which tied shapes share their ranks, so that file order plays no part."""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles

RECALL_LEVELS = 20


def expected_hits(distances: Tensor, relevant: Tensor) -> Tensor:
    """float64 [M,N]: relevant shapes among each query's first 1, 2..., averaged over ties."""
    ordered, order = distances.sort(1)
    found = torch.nn.functional.pad(relevant.gather(1, order).cumsum(1), (1, 0)).double()
    start = torch.searchsorted(ordered, ordered)
    stop = torch.searchsorted(ordered, ordered, right=True)
    return ((found.gather(1, stop) - found.gather(1, start)) / (stop - start)).cumsum(1)


def hits_within(distances: Tensor, relevant: Tensor, window: Tensor) -> Tensor:
    """float64 [M]: `expected_hits` among the first `window` [M] of each row."""

    def count(tile: slice) -> Tensor:
        rows, size = distances[tile], window[tile, None]
        edge = rows.topk(int(size.max()), largest=False).values.gather(1, size - 1)
        nearer, tied = rows < edge, rows == edge
        room = (size[:, 0] - nearer.sum(1)).double()
        return (nearer & relevant[tile]).sum(1) + (tied & relevant[tile]).sum(1) * room / tied.sum(
            1
        )

    return map_tiles(count, len(distances), 32 * distances.shape[1], distances.device)


def bulls_eye(distances: Tensor, classes: Tensor, queries: Tensor | None = None) -> Tensor:
    """Percent [M]: how much of a query's class, itself included, is within twice the class's size.

    `distances` is [N,N], or [M,N] for the rows `queries`.
    """
    relevant = (classes if queries is None else classes[queries])[:, None] == classes
    size = relevant.sum(1)
    return 100 * hits_within(distances, relevant, (2 * size).clamp(max=len(classes))) / size


def recognised(distances: Tensor, classes: Tensor, allowed: Tensor) -> Tensor:
    """Percent [N]: whether the nearest `allowed` shape ([N] or [N,N]) has the query's class."""
    relevant = (classes[:, None] == classes) & allowed
    return 100 * hits_within(
        distances.where(allowed, torch.inf), relevant, torch.ones_like(classes)
    )


def precisions(distances: Tensor, classes: Tensor) -> Tensor:
    """[N,1+RECALL_LEVELS]: each query's average precision, then its precision at even recalls.

    The query itself is left out.
    """
    ranks = torch.arange(1, len(classes) + 1, device=classes.device)
    levels = torch.arange(1, RECALL_LEVELS + 1, device=classes.device) / RECALL_LEVELS

    def measure(tile: slice) -> Tensor:
        others = ranks[tile, None] != ranks
        relevant = (classes[tile, None] == classes) & others
        hits = expected_hits(distances[tile].where(others, torch.inf), relevant)
        total, precision = hits[:, -1:], hits / ranks
        average = (hits.diff(prepend=0 * total) * precision).sum(1, keepdim=True) / total
        reached = torch.searchsorted(hits, levels * total - 1e-5)
        return torch.cat([average, precision.gather(1, reached)], 1)

    return map_tiles(measure, len(classes), 96 * len(classes), classes.device)


def calibration_error(confidence: Tensor, right: Tensor) -> float:
    """Percent: how far accuracy lies from confidence [N], in ten equally large bands of it."""
    gaps = (confidence - right.double())[confidence.argsort()]
    return 100 * sum(abs(float(band.sum())) for band in gaps.tensor_split(10)) / len(gaps)
