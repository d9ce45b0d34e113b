"""The `search` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpushape.cli import inputs, pages
from gpushape.cli import options as o
from gpushape.cli.output import check_page, print_rows, progress
from gpushape.errors import InputError

COLUMNS = ("query", "rank", "id", "distance")


def search(
    index: o.IndexPath,
    queries: Annotated[
        list[Path] | None, Argument(metavar="QUERY...", help="Files, folders or archives.")
    ] = None,
    k: Annotated[
        int | None,
        Option("-k", min=1, help="Matches a query.", show_default="10, or all within --radius"),
    ] = None,
    method: o.Method = o.Methods.accurate,
    rerank: o.Rerank = None,
    ids: Annotated[
        list[str] | None, Option("--id", help="Search with a stored shape, in place of QUERY.")
    ] = None,
    where: o.Where = None,
    radius: Annotated[float | None, Option(help="Only matches within this distance.")] = None,
    shortlist: Annotated[
        int | None, Option(min=1, help="How many candidates an alignment method re-scores.")
    ] = None,
    mirror: o.Mirror = True,
    html: o.Html = None,
    form: o.Format = o.Formats.table,
    device: o.Device = None,
    foreground: o.Foreground = o.Foregrounds.auto,
    objects: o.Objects = o.ObjectChoices.largest,
    ignore: o.Ignore = None,
    y_axis: o.YAxis = o.YAxes.auto,
    strict: o.Strict = False,
) -> None:
    """List the shapes of an index that are nearest to each query."""
    if bool(queries) == bool(ids):
        raise InputError("give either QUERY files or --id")
    check_page(html)
    from gpushape.index import ShapeIndex, join

    with join(device) as team:
        if not team.leads:
            return
        with ShapeIndex(index, create=False, team=team) as shapes:
            options = inputs.read_options(foreground, objects, ignore, y_axis)
            batch = inputs.load_shapes(queries, options) if queries else None
            with progress("Searching"):
                results = shapes.search(
                    batch,
                    k,
                    method.value,
                    ids=inputs.stored_ids(shapes, ids) if ids else None,
                    where=where,
                    radius=radius,
                    rerank=rerank and rerank.value,
                    shortlist=shortlist,
                    mirror=mirror,
                )
            if html:
                outlines = batch.contours.points if batch else shapes.outlines(results.queries)
                pages.search(html, shapes, results, outlines, method.value)
    print_rows(results.rows(), COLUMNS, form)
    inputs.enforce(strict, results.skipped)
