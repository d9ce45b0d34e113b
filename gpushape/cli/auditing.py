"""The `audit` command."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gpushape.cli import arguments as a
from gpushape.cli import pages
from gpushape.cli.fields import field_columns
from gpushape.cli.inputs import open_index, report_outer_only
from gpushape.cli.output import check_page, counted, print_rows, progress, say
from gpushape.options import DEFAULT_INVARIANCE, Invariance

if TYPE_CHECKING:
    from gpushape.index import Findings

_COLUMNS = ("finding", "id", "other", "score", "reason")


def audit(
    index: a.IndexPath,
    other: Annotated[
        Path | None,
        Argument(metavar="[OTHER]", help="An index that should hold no copy of these shapes."),
    ] = None,
    labels: Annotated[
        str, Option(help="Classes: auto, none, folders, names, categories, a field or a CSV file.")
    ] = "auto",
    count: Annotated[
        int | None, Option("--count", "-k", min=1, help="How many to list.", show_default="all")
    ] = None,
    where: a.Where = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    fields: a.Fields = None,
    html: a.Html = None,
    photos: a.Photos = None,
    form: a.Format = "table",
    device: a.Device = None,
) -> None:
    """List what may be wrong with a data set: repeats, leaks, labels, broken and odd shapes."""
    check_page(html, photos)
    with (
        open_index(index, device) as shapes,
        open_index(other, device) if other else nullcontext() as reference,
    ):
        report_outer_only(shapes, invariance)
        with progress("Auditing"):
            how = None if labels == "none" else labels
            found = shapes.audit(reference, labels=how, where=where, **vars(invariance))
        listed, summary = found[:count], _summary(found)
        columns = field_columns(listed, fields, shapes, *([reference] if reference else []))
        if html:
            pages.audit(html, shapes, reference, found, summary, photos)
        print_rows((row._asdict() for row in listed), _COLUMNS, form, columns)
        say(summary)


def _summary(found: "Findings") -> str:
    counts = Counter(row.finding for row in found)
    tally = ", ".join(f"{counts[kind]:,} {kind}" for kind in found.checked)
    summary = f"Audited {counted(found.audited, 'shape')}{': ' * bool(tally)}{tally}."
    if not found.labels:
        return summary
    classes, quiet = len(found.classes), len(found.quiet)
    if quiet == classes:
        return f"{summary} Shape tells none of the classes, which come from {found.labels}."
    unchecked = f"; shape cannot tell {quiet:,} of them from others, so their labels go unchecked"
    return f"{summary} Its {classes:,} classes come from {found.labels}{unchecked * bool(quiet)}."
