"""The neighbour graph as it grows, beside FAISS; clustering and classifying a large index."""

from collections.abc import Iterator

import faiss
import torch
from harness import Row, Setup, duration, measure, warm
from sklearn.cluster import MiniBatchKMeans
from sklearn.metrics import normalized_mutual_info_score
from torch import Tensor

import gpushape
from gpushape.descriptors.projection import to_int8
from gpushape.geometry import vary
from gpushape.matching.neighbours import exact_neighbours, neighbours_within

DEPTH, CHECKED, RUN = 16, 1000, 20_000


@warm
def graph(setup: Setup) -> Iterator[Row]:
    encoder, most = gpushape.ShapeEncoder().double().to(setup.device), setup.size(10**6, 10**6)
    outlines = (gpushape.generate(RUN, seed, setup.device) for seed in range(most // RUN))
    every = torch.cat([to_int8(encoder(run)) for run in outlines])
    neighbours_within(every[:100], DEPTH)
    seconds = []
    for codes in (every[: most // 10], every):
        ours = measure(lambda codes=codes: neighbours_within(codes, DEPTH), setup.device, 1, False)
        truth = exact_neighbours(codes, torch.arange(CHECKED, device=setup.device), 10).rows.cpu()
        recall = found_share(ours.result.rows[:CHECKED, :10].cpu(), truth)
        peer, theirs = by_faiss(codes.cpu(), truth, min(recall, 0.99))
        seconds.append(ours.seconds)
        yield Row(
            f"Graph of {len(codes):,} shapes",
            f"{ours.duration()}, recall@10 {recall:.3f}",
            f"FAISS {peer} on the CPU, at that recall or 0.99: {duration(theirs)}",
            theirs / ours.seconds,
            abs(recall - ours.result.recall) < 0.02,
            ours.peak_bytes,
        )
    yield Row("Growth of the graph's time", f"{seconds[1] / seconds[0]:.1f}×")


def found_share(found: Tensor, truth: Tensor) -> float:
    return float((found[:, :, None] == truth[:, None]).any(1).double().mean())


def by_faiss(codes: Tensor, truth: Tensor, recall: float) -> tuple[str, float]:
    """Its quicker index, with just enough probes. The search is timed on a share of the queries."""
    vectors, cells, times = codes.float().numpy(), int(len(codes) ** 0.5), {}
    timed = vectors[: 10 * CHECKED]
    for recipe in (f"IVF{cells},SQ8", f"IVF{cells},PQ64x4fs,RFlat"):
        index, settings = faiss.index_factory(128, recipe), faiss.ParameterSpace()
        built = measure(
            lambda i=index: (i.train(vectors[: 64 * cells]), i.add(vectors)), "cpu", 1, False
        )
        probes = 4.0
        while probes < 1.2 * cells:
            refining = ",k_factor_rf=4" * ("RFlat" in recipe)
            settings.set_index_parameters(index, f"nprobe={int(probes)}{refining}")
            if (
                found_share(torch.from_numpy(index.search(vectors[:CHECKED], 11)[1]), truth)
                >= recall
            ):
                break
            probes *= 1.2
        searched = measure(lambda i=index: i.search(timed, DEPTH + 1), "cpu", 1, False)
        times[recipe] = built.seconds + searched.seconds * len(vectors) / len(timed)
    return min(times.items(), key=lambda item: item[1])


@warm
def kinds(setup: Setup) -> Iterator[Row]:
    """On variations of 1,000 generated outlines."""
    count = setup.size(100_000, 100_000)
    index, generator = gpushape.ShapeIndex(device=setup.device), torch.Generator().manual_seed(0)
    labels, bases = torch.arange(count) % (count // 100), gpushape.generate(count // 100)
    for run in labels.split(RUN):
        index.add(vary(bases[run], generator), metadata={"label": run})

    ours = measure(index.cluster, setup.device, 1, False)
    vectors, means = index.vectors().numpy(), MiniBatchKMeans(len(bases), random_state=0)
    theirs = measure(lambda: means.fit_predict(vectors), "cpu", 1, False)
    groups = [member.cluster for member in ours.result], theirs.result
    scores = [100 * normalized_mutual_info_score(labels, found) for found in groups]
    yield Row(
        f"`cluster` of {count:,} shapes, with its map and no count",
        f"{ours.duration()}, NMI {scores[0]:.1f}",
        f"MiniBatchKMeans, given the count: {theirs.duration()}, NMI {scores[1]:.1f}",
        peak_bytes=ours.peak_bytes,
    )

    queries = vary(bases, generator)
    first = measure(lambda: index.classify(queries[:1]), setup.device, 1, False)
    yield Row(f"`classify` among {count:,}: the first call", first.duration())
    yield Row("… one query after that", measure(lambda: index.classify(queries[:1])).duration())
    many = measure(lambda: index.classify(queries), setup.device, 1, False)
    right = sum(row.query == row.label for row in many.result) / len(queries)
    sure = sum(row.confidence for row in many.result) / len(queries)
    yield Row("… many", f"{many.rate(len(queries))}, {right:.1%} right, {sure:.1%} sure")


PARTS = (graph, kinds)
