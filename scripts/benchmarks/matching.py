"""Comparing descriptors: χ², alignment, and LCDP."""

from collections.abc import Iterator

import numba
import numpy as np
import torch
from geometry import packed
from harness import Row, Setup, measure, race, warm
from torch import Tensor

import gpushape
from gpushape.descriptors.angular import GRID, Scale, histograms
from gpushape.descriptors.contexts import shape_contexts
from gpushape.geometry.lattice import subsample
from gpushape.matching import diffusion
from gpushape.methods import get_method
from gpushape.methods.contexts import BAND, SKIP_COST


def broadcast_chi2(a: Tensor, b: Tensor) -> Tensor:
    return ((a[:, None] - b).square() / (a[:, None] + b).clamp(min=1e-20)).sum(2) / 2


def chi2(setup: Setup) -> Iterator[Row]:
    count = setup.size(cpu=1400, cuda=10_000)
    scales = (*GRID[:16], *(Scale(6, step) for step in range(2, 25)))
    counts = histograms(packed(setup, 2 * count).lattice(), scales).float()
    shares = counts * torch.rand_like(counts)
    for kind, (a, b) in {"counts": counts.chunk(2), "real numbers": shares.chunk(2)}.items():
        ours = measure(lambda a=a, b=b: gpushape.chi2(a, b), setup.device)
        few, formula = a[: min(1000, len(a) // 4)], torch.compile(broadcast_chi2)
        theirs = measure(lambda f=formula, a=few, b=b: f(a, b), setup.device)
        peer = "the formula, compiled"
        agrees = torch.allclose(ours.result[: len(few)], theirs.result, rtol=1e-3)
        name = f"χ², {count:,}² pairs of {a.shape[1]:,} {kind}"
        yield race(name, count**2, ours, peer, theirs, agrees, len(few) * count)


@numba.njit(fastmath=True, error_model="numpy")
def scalar_match(a: np.ndarray, b: np.ndarray, shifts: np.ndarray) -> float:
    """The definition, as a C programmer would write it."""
    n, best = len(a), np.inf
    cost, table = np.empty((n, n), np.float32), np.empty((n + 1, n + 1), np.float32)
    for i in range(n):
        for j in range(n):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += (a[i, k] - b[j, k]) ** 2 / (a[i, k] + b[j, k] + np.float32(1e-10))
            cost[i, j] = total / 2
    table[0] = table[:, 0] = np.arange(n + 1) * SKIP_COST
    for shift in shifts:
        for i in range(n):
            for j in range(n):
                paired = table[i, j] + cost[(i - shift) & (n - 1), (j + shift) & (n - 1)]
                table[i + 1, j + 1] = min(
                    paired, min(table[i, j + 1], table[i + 1, j]) + np.float32(SKIP_COST)
                )
        best = min(best, table[n, n])
    return best / n


def alignment(setup: Setup) -> Iterator[Row]:
    """On one core, and so not on a GPU, where there is no peer for the same work."""
    if setup.device.type != "cpu":
        return
    shapes, method = packed(setup, setup.size(cpu=256, cuda=0)), get_method("idsc", mirror=False)
    described, votes = (
        method.describe(shapes),
        shape_contexts(subsample(shapes[:256].lattice(), 128), True),
    )
    shares, shifts = (votes.flatten(2) / 254).cpu().numpy(), np.array(BAND.shifts(128))[:8]
    torch.set_num_threads(1)
    ours = measure(lambda: method.distances(described, described[:]), setup.device)
    torch.set_num_threads(setup.cores)
    theirs = measure(lambda: [scalar_match(shares[0], other, shifts) for other in shares])
    agrees = np.corrcoef(ours.result[0, :256].cpu(), theirs.result)[0, 1] > 0.98
    name = "IDSC matches: 128 points, 8 starts, one orientation, one core"
    yield race(
        name, len(shapes) ** 2, ours, "exact χ² and no band, compiled", theirs, agrees, len(shares)
    )


def dense_lcdp(distances: Tensor) -> Tensor:
    local = distances.topk(diffusion.NEIGHBOURS, largest=False).values.mean(1)
    sigma = diffusion.SPREAD * (local[:, None] + local) / 2
    affinity = torch.nn.functional.normalize((-(distances / sigma).square() / 2).exp() / sigma, 1)
    weights, neighbours = affinity.topk(diffusion.NEIGHBOURS)
    walk = torch.zeros_like(affinity).scatter_(1, neighbours, weights / weights.sum(1, True))
    for _ in range(diffusion.STEPS):
        affinity = walk @ affinity @ walk.T
    diffused = -(affinity / affinity.amax(1, True)).clamp(min=1e-30).log()
    return (diffused + diffusion.TIE_BREAK * distances / local.mean()) * (distances > 0)


def lcdp(setup: Setup) -> Iterator[Row]:
    method, count = get_method("fast"), max(100, setup.size(cpu=2000, cuda=20_000))
    distances = method.distances(codes := method.describe(packed(setup, count)), codes)
    ours = measure(lambda: gpushape.lcdp(distances, diffusion.NEIGHBOURS), setup.device)
    theirs = measure(lambda: dense_lcdp(distances), setup.device, warm=False)
    agrees = torch.allclose(ours.result, theirs.result, atol=0.01)
    peer, ratio = f"dense products: {theirs.duration()}", theirs.seconds / ours.seconds
    yield Row(
        f"LCDP on {count:,} shapes, `k=17`",
        ours.duration(),
        peer,
        ratio,
        bool(agrees),
        ours.peak_bytes,
    )


PARTS = [warm(part) for part in (chi2, alignment, lcdp)]
