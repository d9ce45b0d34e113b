"""The `duplicates` and `outliers` commands."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpushape.cli import arguments as a
from gpushape.cli import pages
from gpushape.cli.fields import field_columns
from gpushape.cli.inputs import open_index, report_outer_only
from gpushape.cli.output import check_page, counted, print_rows, progress, say
from gpushape.options import DEFAULT_INVARIANCE, Invariance

_COLUMNS = ("id", "original", "distance", "mirrored", "rotation", "scale")


def duplicates(
    index: a.IndexPath,
    other: Annotated[
        Path | None, Argument(metavar="[OTHER]", help="Look for the originals in this index.")
    ] = None,
    threshold: Annotated[
        float | None,
        Option(help="The largest gap between overlaid copies, for their size and thickness."),
    ] = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    fields: a.Fields = None,
    html: a.Html = None,
    photos: a.Photos = None,
    form: a.Format = "table",
    device: a.Device = None,
) -> None:
    """List the shapes that are copies of an earlier one, or of one in another index."""
    check_page(html, photos)
    with (
        open_index(index, device) as shapes,
        open_index(other, device) if other else nullcontext(shapes) as reference,
    ):
        report_outer_only(shapes, invariance)
        with progress("Comparing"):
            found = shapes.duplicates(reference if other else None, threshold, **vars(invariance))
        columns = field_columns(found, fields, shapes, reference)
        if html:
            pages.duplicates(html, shapes, reference, found, photos)
        print_rows((copy._asdict() for copy in found), _COLUMNS, form, columns)
        say(f"Found {counted(len(found), 'duplicate')} among {counted(len(shapes), 'shape')}.")


def outliers(
    index: a.IndexPath,
    count: Annotated[int, Option("--count", "-k", min=1, help="How many to list.")] = 20,
    neighbours: Annotated[
        int | None, Option(min=1, help="How many neighbours a score averages over.")
    ] = None,
    where: a.Where = None,
    fields: a.Fields = None,
    html: a.Html = None,
    photos: a.Photos = None,
    form: a.Format = "table",
    device: a.Device = None,
) -> None:
    """List the shapes that are least like any others."""
    check_page(html, photos)
    with open_index(index, device) as shapes:
        with progress("Comparing"):
            found = shapes.outliers(count, neighbours, where)
        columns = field_columns(found, fields, shapes)
        if html:
            pages.outliers(html, shapes, found, photos)
        rows = ({"rank": rank, **outlier._asdict()} for rank, outlier in enumerate(found, 1))
        print_rows(rows, ("rank", "id", "score", "nearest"), form, columns)
