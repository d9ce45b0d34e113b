"""Comparing descriptors: χ², alignment, LCDP, nearest codes and scale selection."""

from collections.abc import Iterator

import numba
import numpy as np
import torch
from geometry import packed
from harness import Row, Setup, duration, measure, race, warm
from sklearn.metrics.pairwise import additive_chi2_kernel
from torch import Tensor

import gpushape
from gpushape.descriptors.angular import GRID, Scale, histograms
from gpushape.descriptors.contexts import shape_contexts
from gpushape.evaluation.protocols import five_fold
from gpushape.geometry.lattice import subsample
from gpushape.io.datasets import MPEG7
from gpushape.matching import diffusion
from gpushape.matching.nearest import Nearest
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
        if setup.device.type == "cuda":
            peer, formula, few = "the formula, compiled", torch.compile(broadcast_chi2), a[:1000]
            theirs = measure(lambda f=formula, a=few, b=b: f(a, b), setup.device)
        else:
            peer, few = "scikit-learn", a[: len(a) // 4].numpy()
            theirs = measure(
                lambda a=few, b=b: -additive_chi2_kernel(a, b.numpy()) / 2, runs=1, warm=False
            )
        agrees = torch.allclose(ours.result[: len(few)], torch.as_tensor(theirs.result), rtol=1e-3)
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
    shapes, method = packed(setup, setup.size(cpu=256, cuda=2048)), get_method("idsc", mirror=False)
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
    name = "IDSC matches: 128 points, 8 starts, one orientation" + ", one core" * (
        setup.device.type == "cpu"
    )
    yield race(
        name, len(shapes) ** 2, ours, "a compiled loop, one core", theirs, agrees, len(shares)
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
    theirs = measure(lambda: dense_lcdp(distances), setup.device, runs=1, warm=False)
    agrees = torch.allclose(ours.result, theirs.result, atol=0.01)
    peer, ratio = f"dense products: {duration(theirs.seconds)}", theirs.seconds / ours.seconds
    yield Row(
        f"LCDP on {count:,} shapes, `k=17`",
        duration(ours.seconds),
        peer,
        ratio,
        bool(agrees),
        ours.peak_bytes,
    )


def nearest(setup: Setup) -> Iterator[Row]:
    count, model = max(2000, setup.size(cpu=1_000_000, cuda=1_000_000)), gpushape.Model.default()
    parts = torch.arange(count + 1000).split(50_000)
    outlines = (gpushape.generate(len(part), seed, setup.device) for seed, part in enumerate(parts))
    codes = torch.cat(
        [get_method("fast", model).describe(gpushape.geometry.Shapes.of(x)).codes for x in outlines]
    )
    queries, codes, keys = codes[:1000], codes[1000:], torch.arange(count, device=setup.device)

    def search() -> Tensor:
        found = Nearest(queries, 100)
        found.scan(codes, keys)
        return found.result()[1]

    ours = measure(search, setup.device)
    a, b = (torch.nn.functional.normalize(x.float()) for x in (queries, codes))
    if setup.device.type == "cuda":
        peer, a, b = "float16 product + `topk`", a.half(), b.half()
        theirs = measure(lambda: (a @ b.T).topk(100).indices, setup.device)
    else:
        import faiss

        peer, flat = "FAISS's flat index", faiss.IndexFlatIP(b.shape[1])
        flat.add(b.numpy())
        theirs = measure(lambda: torch.from_numpy(flat.search(a.numpy(), 100)[1]), runs=1)
    agrees = (ours.result[..., None] == theirs.result[:, None]).any(2).float().mean() > 0.97
    yield race(f"`fast`: top 100 of {count:,} for 1,000 queries", 1000, ours, peer, theirs, agrees)


def selection(setup: Setup) -> Iterator[Row]:
    if setup.data and not setup.quick:
        dataset = MPEG7(setup.data / "mpeg7")
        contours = dataset.contours().to(setup.device)
        on_gpu = setup.device.type == "cuda"
        ours = measure(
            lambda: five_fold(contours, dataset.targets), setup.device, runs=1, warm=on_gpu
        )
        name = "Five-fold selection over 304 scales on MPEG-7, matrices included"
        yield Row(name, duration(ours.seconds), peak_bytes=ours.peak_bytes)


PARTS = [warm(part) for part in (chi2, alignment, lcdp, nearest, selection)]
