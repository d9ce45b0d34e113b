"""What a user calls, at several sizes: warm, and as the first call of a new process."""

from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from geometry import drawn
from harness import Row, Setup, duration, measure, warm, with_folder
from indexing import in_process

import gpushape
from gpushape.io.datasets import MPEG7
from gpushape.options import METHODS

CALLS = {
    "`trace`": "gpushape.trace(masks)",
    "`close`": "gpushape.close(masks)",
    "`ShapeEncoder`": "gpushape.ShapeEncoder()(masks)",
    "`pairwise`, 1 to all": "gpushape.pairwise(masks[:1], masks)",
    "`add` and one `search`": (
        "(index := gpushape.ShapeIndex(None, masks.device)).add(masks), index.search(masks[0])"
    ),
}
FIRST_CALL = """
import json, sys, time, torch
masks = torch.load(sys.argv[1], sys.argv[2])
begun = time.perf_counter()
import gpushape
eval(sys.argv[3])
masks.sum().item()
print(json.dumps(time.perf_counter() - begun))
"""


def sizes(setup: Setup) -> Iterator[Row]:
    counts = [1, 32, setup.size(cpu=10_000, cuda=10_000)]
    every = drawn(setup, max(counts), 256)
    for name, call in CALLS.items():
        scopes = ({"gpushape": gpushape, "masks": every[:count]} for count in counts)
        timings = [measure(lambda s=scope, c=call: eval(c, s), setup.device) for scope in scopes]
        figure = "; ".join(timing.duration() for timing in timings)
        title = f"{name}: {'; '.join(f'{count:,}' for count in counts)} masks of 256×256, warm"
        yield Row(title, figure, peak_bytes=timings[-1].peak_bytes)


def first_calls(setup: Setup, folder: Path) -> Iterator[Row]:
    for count in (1, 100):
        torch.save(drawn(setup, count, 256), folder / str(count))
    for name, call in CALLS.items():
        seconds = (in_process(FIRST_CALL, folder / str(n), setup.device, call) for n in (1, 100))
        yield Row(
            f"{name}: 1; 100 masks, first call after `import torch`",
            "; ".join(map(duration, seconds)),
        )


def encoder(setup: Setup) -> Iterator[Row]:
    generator, module = torch.Generator().manual_seed(0), gpushape.ShapeEncoder()
    count = setup.size(cpu=4096, cuda=32_768)
    sides = torch.randint(16, 600, (count // 8,), generator=generator).tolist()
    large = drawn(setup, 8, 600)
    scan = drawn(setup, 1, 1000 if setup.quick else 8000)[0]
    for name, masks in {
        "of 256×256": drawn(setup, count, 256),
        "of 24×24": drawn(setup, count, 24),
        "of mixed sizes, up to 600×600": [
            F.interpolate(large[None, [i % 8]].byte(), side)[0, 0] for i, side in enumerate(sides)
        ],
        "of 64×64, and one of 8,000×8,000": [*drawn(setup, 1000, 64), scan],
        "of 256×256 with a hole": (solid := drawn(setup, count, 256))
        & ~F.pad(solid[:, ::4, ::4], [96] * 4),
        "of pure noise, 256×256": torch.rand(count // 32 + 1, 256, 256, device=setup.device) < 0.5,
    }.items():
        timing = measure(lambda masks=masks: module(masks), setup.device)
        title = f"`ShapeEncoder`: {len(masks):,} masks {name}"
        yield Row(title, timing.rate(len(masks)), peak_bytes=timing.peak_bytes)


def all_pairs(setup: Setup) -> Iterator[Row]:
    if setup.data and not setup.quick:
        contours = MPEG7(setup.data / "mpeg7").contours().to(setup.device)
        for method in METHODS:
            gpushape.pairwise(contours[:200], method=method, rerank="lcdp")
            timing = measure(
                lambda m=method: gpushape.pairwise(contours, method=m, rerank="lcdp"),
                setup.device, runs=1, warm=setup.device.type == "cuda",
            )  # fmt: skip
            name = f"`pairwise` with LCDP on MPEG-7, `{method}`"
            yield Row(name, duration(timing.seconds), peak_bytes=timing.peak_bytes)


PARTS = [warm(sizes), with_folder(first_calls), warm(encoder), warm(all_pairs)]
