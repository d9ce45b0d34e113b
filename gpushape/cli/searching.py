"""The `search` command."""

import functools
from collections.abc import Iterator
from itertools import chain, groupby
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import inputs, pages
from gpushape.cli.fields import field_columns
from gpushape.cli.output import check_page, print_rows, progress
from gpushape.cli.skips import DEFAULT_SKIPPING, Skipping
from gpushape.errors import InputError
from gpushape.options import DEFAULT_INVARIANCE, DEFAULT_OPTIONS, Invariance, ReadOptions

if TYPE_CHECKING:
    from gpushape.index import ShapeIndex
    from gpushape.index.storage.records import Id
    from gpushape.io import Batch


def search(
    index: a.IndexPath,
    queries: Annotated[
        list[str] | None,
        Argument(metavar="QUERY...", help="Files, folders, archives, FILE#ID, or stored ids."),
    ] = None,
    partial: Annotated[
        bool, Option("--partial", help="Each query is a piece of what it should find.")
    ] = False,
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
    fields: a.Fields = None,
    html: a.Html = None,
    photos: a.Photos = None,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """List the shapes of an index that are nearest to each query."""
    if bool(queries) == bool(ids):
        raise InputError("give either a QUERY or --id")
    check_page(html, photos)
    with gpushape.index.join(device) as team:
        if not team.leads:
            return
        with gpushape.ShapeIndex(index, create=False, team=team) as shapes:
            inputs.report_outer_only(shapes, invariance)
            asked = (
                list(_asked(shapes, queries, options, skipping, partial))
                if queries
                else [inputs.stored_ids(shapes, ids or ())]
            )
            settings = {"where": where, "radius": radius, "rerank": rerank, **vars(invariance)}
            find = functools.partial(
                shapes.search, k=k, method=method, shortlist=shortlist, partial=partial, **settings
            )
            with progress("Searching"):
                parts = [
                    find(ids=run) if isinstance(run, list) else find(queries=run) for run in asked
                ]
            results = gpushape.index.Results.cat(parts)
            columns = field_columns(results, fields, shapes)
            if html:
                rings = (
                    shapes.rings(r) if isinstance(r, list) else r.contours.rings() for r in asked
                )
                by = "partial" if partial else method
                pages.search(html, shapes, results, [*chain(*rings)], by, photos)
    print_rows(results.rows(), list(results.columns()), form, columns)
    skipping.enforce(results.skipped)


def _asked(
    index: "ShapeIndex", queries: list[str], options: ReadOptions, skipping: Skipping, partial: bool
) -> Iterator["Batch | list[Id]"]:
    """The queries in their order, in runs of stored ids and of shapes from files."""
    from gpushape.io.partial import PieceOptions

    stored = index.resolve(queries, options)
    options = PieceOptions.of(options) if partial else options
    inputs.check_present((text for text in queries if text not in stored), inputs.NOT_STORED)
    for known, run in groupby(queries, stored.__contains__):
        texts = list(run)
        yield (
            [stored[t] for t in texts]
            if known
            else inputs.load_shapes(texts, options, "cpu", skipping)
        )
