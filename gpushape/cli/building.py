"""The `index` command."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import inputs
from gpushape.cli.output import counted, progress, say
from gpushape.cli.skips import DEFAULT_SKIPPING, Skipping, report_passed_over
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


def index(
    sources: a.Sources,
    out: Annotated[Path, Option("--out", "-o", metavar="INDEX", help="The index's folder.")],
    model: a.ModelPath = None,
    workers: Annotated[
        int | None, Option(min=0, help="Processes that decode.", show_default="one a core")
    ] = None,
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Build or extend an index. Unchanged files are passed over, so a rerun resumes."""
    from gpushape.io.discovery import may_hold_shapes
    from gpushape.io.selection import locate

    started = time.perf_counter()
    with gpushape.index.join(device) as team:
        if not team.leads:
            return
        places = [(source, locate(source)) for source in sources]
        whole = [place for _, place in places if isinstance(place, Path)]
        single = [source for source, place in places if not isinstance(place, Path)]
        # Both come before the index's folder is made. The first refuses a missing source.
        picked = inputs.load_shapes(single, options, "cpu", skipping) if single else None
        passed_over: Counter[str] = Counter()
        if not (picked or may_hold_shapes(whole, passed_over)):
            report_passed_over(passed_over)
            raise inputs.no_shapes(sources)
        with (
            gpushape.ShapeIndex(out, model=model, team=team) as shapes,
            skipping.reported() as report_skips,
            progress("Indexing") as advance,
        ):

            def report(count: int, skipped: list[gpushape.io.Skipped]) -> None:
                advance(count)
                report_skips(skipped)

            summary = shapes.add_files(whole, options, workers, report)
            if picked:
                summary += shapes.add(replace(picked, several_objects=0))
            total = len(shapes)

    report_passed_over(summary.passed_over)
    inputs.report_several_objects(summary.several_objects, options)
    if summary.prefixed:
        files = counted(summary.prefixed, "file")
        say(f"Other files have the names of {files}, whose ids therefore begin with a folder's.")
    if not (summary.added or summary.replaced or summary.unchanged):
        raise inputs.no_shapes(sources)
    counts = {
        "replaced": summary.replaced,
        "unchanged": summary.unchanged,
        "removed": summary.removed,
        "skipped": len(summary.skipped),
    }
    others = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    seconds = time.perf_counter() - started
    print(f"{summary.added:,} added{others} in {seconds:.1f} s; the index holds", end=" ")
    print(f"{counted(total, 'shape')}.")
    skipping.enforce(summary.skipped)
