"""`index.search` among generated shapes, each time with its recall, and beside FAISS."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import faiss
import torch
from harness import Row, Setup, Timing, duration, measure, warm, with_folder
from indexing import in_process
from torch import Tensor

import gpushape
from gpushape.geometry import Shapes
from gpushape.matching.nearest import code_distances
from gpushape.methods import get_method

QUERY_SEED = 31_415  # nothing was tuned on these
FAISS_RECALLS = (0.99, 0.9)
OPEN = """
import json, sys, time, torch, gpushape
path, device, method = sys.argv[1:]
query, opened = gpushape.generate(1, seed=1 << 40), gpushape.ShapeIndex
torch.zeros(1, device=device)
begun = time.perf_counter()
opened(path, device).search(query, method=method).rows()
print(json.dumps(time.perf_counter() - begun))
"""


def search(setup: Setup, folder: Path) -> Iterator[Row]:
    largest = setup.size(cpu=1_000_000, cuda=1_000_000)
    step, queries = largest // 20, gpushape.generate(1000, QUERY_SEED)
    with gpushape.ShapeIndex(folder, setup.device) as index:
        for count in (largest // 10, largest):
            for seed in range(len(index) // step, count // step):
                index.add(gpushape.generate(step, seed))
            yield from fast(setup, index, queries)
            # Of a million, the tenth with the nearest codes is compared: all would take too long.
            yield from accurate(setup, index, queries[:100], 1 if count < largest else 0.096)
            for method in ("fast", "accurate"):
                yield singly(setup, index, queries[:21], method)


def accurate(
    setup: Setup, index: gpushape.ShapeIndex, queries: Tensor, share: float
) -> Iterator[Row]:
    best = true_nearest(index, queries, share)
    for name, shortlist in (("", None), (", `shortlist=200`", 200)):
        timing = measure(partial(index.search, queries, shortlist=shortlist), setup.device)
        found = recall(torch.tensor(timing.result.ids), best)
        yield Row(
            f"`accurate`: {len(queries)} queries of {len(index):,}{name}",
            f"{timing.rate(len(queries))}, recall {found:.3f}",
            peak_bytes=timing.peak_bytes,
        )


def true_nearest(index: gpushape.ShapeIndex, queries: Tensor, share: float) -> Tensor:
    method, distances, ids = get_method("accurate"), [], []
    own = method.describe(Shapes.of(queries, index.device))
    for rows in torch.arange(len(index)).split(4000):
        theirs = method.describe(index.shapes(rows).to(index.device))
        near = code_distances(own.codes, theirs.codes).argsort()[:, : round(share * len(rows))]
        near = near.sort().values
        distances.append(method.rescore(own, theirs, near).cpu())
        ids.append(rows[near.cpu()])
    return torch.cat(ids, 1).gather(1, torch.cat(distances, 1).topk(10, largest=False).indices)


def fast(setup: Setup, index: gpushape.ShapeIndex, queries: Tensor) -> Iterator[Row]:
    """Both sides are given the same vectors. gpushape also looks up each match's id and fields."""
    with gpushape.ShapeIndex(None, setup.device) as own:
        own.add(queries)
        stored, asked = index.vectors(), own.vectors()
    exact = faiss.knn(asked.numpy(), stored.numpy(), 10)[1]
    best = torch.from_numpy(exact)
    ours = measure(lambda: index.search_vectors(asked), setup.device)
    figure = f"{ours.rate(len(asked))}, recall {recall(torch.tensor(ours.result.ids), best):.3f}"
    trials = list(faiss_trials(stored, asked, best))
    for least in FAISS_RECALLS:
        name, found, timing = min((t for t in trials if t[1] >= least), key=lambda t: t[2].seconds)
        yield Row(
            f"`fast`: {len(asked):,} queries of {len(index):,}, beside FAISS at recall {least}",
            figure,
            f"{name}: {timing.rate(len(asked))}, recall {found:.3f}",
            timing.seconds / ours.seconds,
        )


def faiss_trials(
    stored: Tensor, asked: Tensor, best: Tensor
) -> Iterator[tuple[str, float, Timing]]:
    """Each kind of index: its name, recall and time, as it probes deeper and deeper."""
    cells = 1 << round(len(stored) ** 0.5).bit_length()
    for kind in ("Flat", "PQ64x4fs,RFlat", f"IVF{cells},SQ8", f"IVF{cells},PQ64x4fs,RFlat"):
        begun = time.perf_counter()
        peer = faiss.index_factory(stored.shape[1], kind)
        peer.train(stored[:: max(1, len(stored) // (50 * cells))].contiguous().numpy())
        peer.add(stored.numpy())
        name = f"{kind}, built in {duration(time.perf_counter() - begun)}"
        for probes in (8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384) if "IVF" in kind else [0]:
            if probes:
                faiss.extract_index_ivf(peer).nprobe = probes
            if "RFlat" in kind:
                peer.k_factor = 4 + min(probes or 128, 128) // 8
            timing = measure(partial(peer.search, asked.numpy(), 10), warm=False)
            yield name, (found := recall(torch.from_numpy(timing.result[1]), best)), timing
            if found >= max(FAISS_RECALLS) or (kind.endswith("SQ8") and found > 0.97):  # its best
                break


def singly(setup: Setup, index: gpushape.ShapeIndex, queries: Tensor, method: str) -> Row:
    """The mean over queries, since their shortlists differ in length."""
    timing = measure(lambda: [index.search(q, method=method).rows() for q in queries], setup.device)
    cold = in_process(OPEN, index.path, setup.device, method)
    name = f"One `{method}` query of {len(index):,}: warm; first after opening"
    return Row(name, f"{duration(timing.seconds / len(queries))}; {duration(cold)}")


def recall(found: Tensor, best: Tensor) -> float:
    return float((found[:, None] == best[..., None]).any(2).double().mean())


PARTS = [warm(with_folder(search))]
