"""The `cluster` and `classify` commands."""

from typing import Annotated

from typer import Argument, Option

from gpushape.cli import arguments as a
from gpushape.cli import inputs, pages
from gpushape.cli.fields import field_columns
from gpushape.cli.output import check_page, counted, print_rows, progress, say
from gpushape.cli.skips import DEFAULT_SKIPPING, Skipping
from gpushape.errors import InputError
from gpushape.options import DEFAULT_INVARIANCE, DEFAULT_OPTIONS, Invariance, ReadOptions

_SOURCES = "folders, names, categories, a field, or a CSV file"

GroupBy = Annotated[
    str | None,
    Option(
        help=f"What is held out together, such as a plant: none, {_SOURCES}.",
        show_default="a picture's shapes, if that leaves enough",
    ),
]


def cluster(
    index: a.IndexPath,
    clusters: Annotated[
        int | None,
        Option("--clusters", "-k", min=1, help="How many groups.", show_default="as many as form"),
    ] = None,
    method: Annotated[
        a.Methods | None,
        Option(help="How shapes are compared.", show_default="accurate, or fast for many shapes"),
    ] = None,
    where: a.Where = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    fields: a.Fields = None,
    html: a.Html = None,
    photos: a.Photos = None,
    form: a.Format = "table",
    device: a.Device = None,
) -> None:
    """Sort the shapes of an index into groups, and place them on a map."""
    check_page(html, photos)
    with inputs.open_index(index, device) as shapes:
        inputs.report_outer_only(shapes, invariance)
        with progress("Clustering"):
            found = shapes.cluster(clusters, method, where=where, **vars(invariance))
        columns = field_columns(found, fields, shapes)
        if html:
            pages.clusters(html, shapes, found, photos)
    print_rows((member._asdict() for member in found), found.kind._fields, form, columns)
    say(f"Sorted {counted(len(found), 'shape')} into {counted(len(found.sizes), 'group')}.")
    if found.recall < 1:
        say(f"The search found {found.recall:.1%} of the nearest neighbours in a sample.")


def classify(
    index: a.IndexPath,
    queries: Annotated[
        list[str] | None,
        Argument(
            metavar="[QUERY]...",
            help="Files, folders, archives or FILE#ID; or stored ids.",
            show_default="the stored shapes that have no label",
        ),
    ] = None,
    labels: Annotated[str, Option(help=f"The stored shapes' classes: auto, {_SOURCES}.")] = "auto",
    group_by: GroupBy = None,
    method: a.Method = a.ACCURATE,
    where: a.Where = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    fields: a.Fields = None,
    html: a.Html = None,
    photos: a.Photos = None,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Name shapes by the labels of an index, and say how sure that is."""
    check_page(html, photos)
    with inputs.open_index(index, device) as shapes:
        inputs.report_outer_only(shapes, invariance)
        texts, batch = queries or [], None
        stored = shapes.resolve(texts, options)
        if files := [text for text in texts if text not in stored]:
            inputs.check_present(files, inputs.NOT_STORED)
            inputs.check_present(stored, "; classify stored ids and files in separate runs")
            batch = inputs.load_shapes(texts, options, "cpu", skipping)
        ids = [stored[text] for text in texts] if texts and not files else None
        with progress("Classifying"):
            settings = {"ids": ids, "where": where, "group_by": group_by, **vars(invariance)}
            found = shapes.classify(batch, labels, method, **settings)
        if not (found or texts):
            raise InputError(f"every shape has a label from {found.labels}; name a QUERY")
        columns = field_columns(found, fields, shapes)
        if html:
            rings = batch.contours.rings() if batch else shapes.rings([row.query for row in found])
            pages.classes(html, shapes, found, rings, photos)
    print_rows((row._asdict() for row in found), found.kind._fields, form, columns)
    novel = sum(row.novel for row in found)
    say(
        f"Named {counted(len(found), 'shape')} by the labels from {found.labels}"
        + f"; like nothing known: {novel:,}" * bool(novel)
        + "."
    )
    if found.calibrated_on:
        report_groups(found.grouped_by, "To set the confidence")
    else:
        say("The confidence is only a guess, since no class has examples that can be held out.")
    skipping.enforce(found.skipped)


def report_groups(grouped_by: str, purpose: str) -> None:
    if grouped_by == "picture":
        say(f"{purpose}, each picture's shapes were held out together; --group-by changes that.")
