"""`audit` of a generated detection set with planted faults, and the pages of large results."""

from collections.abc import Iterator
from pathlib import Path

import torch
from harness import Row, Setup, duration, measure, warm, with_folder

import gpushape
from gpushape.geometry import vary

_CLASSES, _KINDS_A_CLASS, _A_PICTURE = 80, 25, 10
_RUN = 20_000
_REPEATED, _SWAPPED = 200, 101  # one in so many


def _fill(index: gpushape.ShapeIndex, count: int) -> None:
    kinds = gpushape.generate(min(_CLASSES * _KINDS_A_CLASS, count // 20), device=index.device)
    generator = torch.Generator(index.device).manual_seed(0)
    for start in range(0, count, _RUN):
        rows = torch.arange(start, min(start + _RUN, count), device=index.device)
        places = torch.rand(len(rows), 1, 2, generator=generator, device=index.device) * 600
        outlines = vary(kinds[rows % len(kinds)], generator, 0.5) * 30 + places
        drawn = rows - (rows % _REPEATED == 1).long()
        classes = (drawn % len(kinds) + (rows % _SWAPPED == 5)) % _CLASSES
        metadata = {"image_id": (rows // _A_PICTURE).tolist(), "category": classes.tolist()}
        index.add(outlines[drawn - start], metadata=metadata)


@warm
@with_folder
def audit(setup: Setup, folder: Path) -> Iterator[Row]:
    count = setup.size(1_000_000, 1_000_000)
    with gpushape.ShapeIndex(folder, setup.device) as index:
        _fill(index, count)
        timing = measure(index.audit, setup.device, runs=1, warm=False)
        found = {
            kind: {r.id for r in timing.result if r.finding == kind}
            for kind in ("repeated", "label")
        }
        swapped = set(range(5, count, _SWAPPED))
        right = len(found["label"] & swapped)
        yield Row(
            f"`audit` of {count:,} shapes",
            f"{duration(timing.seconds)}, naming {right / len(swapped):.0%} of the swapped labels",
            agrees=found["repeated"] >= set(range(1, count, _REPEATED))
            and right > 0.9 * len(found["label"]),
            peak_bytes=timing.peak_bytes,
        )
        page = measure(lambda: gpushape.report.audit_page(index, timing.result), runs=1)
        yield Row("Its page", f"{duration(page.seconds)}, {len(page.result) / 1e6:.1f} MB")


PARTS = [audit]
