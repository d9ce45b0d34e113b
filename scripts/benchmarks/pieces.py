"""Searching with a piece of a shape. No library offers it, so only its scan has a peer."""

from collections.abc import Iterator
from pathlib import Path

import torch
from harness import Row, Setup, duration, measure, race, warm, with_folder

import gpushape
from gpushape.descriptors.windows import PIECE_LENGTHS, WHOLE_LENGTHS, Windows
from gpushape.geometry import Shapes
from gpushape.matching.nearest import KEY_BITS
from gpushape.matching.votes import merge_windows

QUERIES, VOTES = 16, 8


@with_folder
def search(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(cpu=100_000, cuda=1_000_000)
    outlines = gpushape.generate(count, device=setup.device)
    # The first 60% of each outline, closed by a straight cut.
    pieces = torch.cat([outlines[:QUERIES, :120], outlines[:QUERIES, :1]], 1)
    with gpushape.ShapeIndex(folder, setup.device) as index:
        index.add(outlines)
        one = measure(lambda: index.search(pieces[0], partial=True), setup.device)
        many = measure(lambda: index.search(pieces, partial=True), setup.device, 1, warm=False)
    found = sum(ids[0] == row for row, ids in enumerate(many.result.ids))
    name, figure = f"One piece among {count:,} shapes", duration(one.seconds)
    yield Row(name, figure, agrees=one.result.ids[0][0] == 0, peak_bytes=one.peak_bytes)
    figure = f"{duration(many.seconds / QUERIES)} each, finding {found} sources first"
    yield Row(f"{QUERIES} pieces at once", figure, peak_bytes=many.peak_bytes)


def scan(setup: Setup) -> Iterator[Row]:
    import faiss

    shapes = Shapes.of(gpushape.generate(setup.size(cpu=20_000, cuda=20_000), device=setup.device))
    asked = Windows.of(shapes[:2], PIECE_LENGTHS).codes
    stored = Windows.of(shapes[2:], WHOLE_LENGTHS)
    none = stored.owners.new_empty(len(asked), 0)
    ours = measure(
        lambda: merge_windows(asked, stored.codes, stored.owners, none, VOTES), setup.device
    )
    flat = faiss.IndexFlatL2(asked.shape[1])
    flat.add(stored.codes.float().cpu().numpy())
    theirs = measure(lambda: flat.search(asked.float().cpu().numpy(), VOTES)[0])
    agrees = (ours.result >> KEY_BITS).tolist() == theirs.result.round().tolist()
    name = f"The {VOTES} nearest of {len(stored):,} windows, in pairs"
    yield race(name, len(asked) * len(stored), ours, "FAISS, flat, on the CPU", theirs, agrees)


PARTS = [warm(search), warm(scan)]
