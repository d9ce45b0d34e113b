"""The `search` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import inputs, pages
from gpushape.cli.output import check_page, print_rows, progress
from gpushape.errors import InputError
from gpushape.options import DEFAULT_INVARIANCE, DEFAULT_OPTIONS, Invariance, ReadOptions

COLUMNS = ("query", "rank", "id", "distance")


def search(
    index: a.IndexPath,
    queries: Annotated[
        list[Path] | None, Argument(metavar="QUERY...", help="Files, folders or archives.")
    ] = None,
    k: Annotated[
        int | None,
        Option("-k", min=1, help="Matches a query.", show_default="10, or all within --radius"),
    ] = None,
    method: a.Method = a.ACCURATE,
    rerank: a.Rerank = None,
    ids: Annotated[
        list[str] | None, Option("--id", help="Search with a stored shape, in place of QUERY.")
    ] = None,
    where: a.Where = None,
    radius: Annotated[float | None, Option(help="Only matches within this distance.")] = None,
    shortlist: Annotated[
        int | None, Option(min=1, help="How many candidates an alignment method re-scores.")
    ] = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    html: a.Html = None,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    strict: a.Strict = False,
) -> None:
    """List the shapes of an index that are nearest to each query."""
    if bool(queries) == bool(ids):
        raise InputError("give either QUERY files or --id")
    check_page(html)
    with gpushape.index.join(device) as team:
        if not team.leads:
            return
        with gpushape.ShapeIndex(index, create=False, team=team) as shapes:
            inputs.report_outer_only(shapes, invariance)
            batch = inputs.load_shapes(queries, options, "cpu") if queries else None
            with progress("Searching"):
                results = shapes.search(
                    batch,
                    k,
                    method,
                    ids=inputs.stored_ids(shapes, ids) if ids else None,
                    where=where,
                    radius=radius,
                    rerank=rerank,
                    shortlist=shortlist,
                    **vars(invariance),
                )
            if html:
                rings = batch.contours.rings() if batch else shapes.rings(results.queries)
                pages.search(html, shapes, results, rings, method)
    print_rows(results.rows(), COLUMNS, form)
    inputs.enforce(strict, results.skipped)
