"""The commands that work on a whole collection of files: `distances`, `evaluate` and `fit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from gpushape.cli import inputs, pages
from gpushape.cli import options as o
from gpushape.cli.output import check_page, counted, print_rows, progress, writing
from gpushape.errors import InputError
from gpushape.outputs import check_output

_LABELS = "auto, folders, names, categories, a metadata field, or a CSV file of id,label"


def distances(
    sources: o.Sources,
    out: Annotated[Path, Option("--out", "-o", help="A .npz file for `ids` and `distances`.")],
    method: o.Method = o.Methods.accurate,
    rerank: o.Rerank = None,
    model: o.ModelPath = None,
    mirror: o.Mirror = True,
    device: o.Device = None,
    foreground: o.Foreground = o.Foregrounds.auto,
    objects: o.Objects = o.ObjectChoices.largest,
    ignore: o.Ignore = None,
    y_axis: o.YAxis = o.YAxes.auto,
    strict: o.Strict = False,
) -> None:
    """Write the matrix of distances between all pairs of shapes."""
    check_output(out, ".npz", inputs=inputs.files_of(model, *sources))
    import numpy as np

    import gpushape
    from gpushape.compute.devices import choose_device

    target = choose_device(device)
    batch = inputs.load_shapes(sources, inputs.read_options(foreground, objects, ignore, y_axis))
    [(name, uses)] = Counter(batch.ids).most_common(1)
    if uses > 1:
        raise InputError(f"several sources hold {name!r}; name a folder that holds them all")
    with progress("Comparing"):
        matrix = gpushape.pairwise(
            batch.contours.to(target),
            method=method.value,
            model=model,
            mirror=mirror,
            rerank=rerank and rerank.value,
        )
    with writing(out) as file:
        np.savez(file, ids=np.array(batch.ids), distances=matrix.cpu().numpy())
    print(f"Wrote the distances between {counted(len(batch), 'shape')}.")
    inputs.enforce(strict, batch.skipped)


def evaluate(
    sources: o.Sources,
    labels: Annotated[str, Option(help=f"Where classes come from: {_LABELS}.")] = "auto",
    method: o.Method = o.Methods.accurate,
    rerank: o.Rerank = None,
    model: o.ModelPath = None,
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
    """Score a method on labelled shapes, in percent: bull's eye, mAP and recognition."""
    check_page(html)
    import gpushape
    from gpushape.compute.devices import choose_device

    target = choose_device(device)
    batch = inputs.load_shapes(sources, inputs.read_options(foreground, objects, ignore, y_axis))
    classes = inputs.labels_of(batch, labels)
    with progress("Comparing"):
        found = gpushape.evaluate(
            batch.contours.to(target),
            classes,
            method.value,
            model=model,
            mirror=mirror,
            rerank=rerank and rerank.value,
        )
    row = {
        "method": f"{method}+{rerank}" if rerank else method.value,
        "shapes": found.shapes,
        "classes": len(found.classes),
        "bulls_eye": found.bulls_eye,
        "mean_average_precision": found.mean_average_precision,
        "recognition": found.recognition,
    }
    print_rows([row], list(row), form)
    if html:
        pages.evaluation(html, found, batch.contours.points, str(row["method"]))
    inputs.enforce(strict, batch.skipped)


def fit(
    sources: o.Sources,
    out: Annotated[Path, Option("--out", "-o", help="The model file to write.")],
    labels: Annotated[str, Option(help=f"Where classes come from: none, {_LABELS}.")] = "auto",
    seed: Annotated[int, Option(min=0, help="Seeds the sampling and the warps.")] = 0,
    device: o.Device = None,
    foreground: o.Foreground = o.Foregrounds.auto,
    objects: o.Objects = o.ObjectChoices.largest,
    ignore: o.Ignore = None,
    y_axis: o.YAxis = o.YAxes.auto,
    strict: o.Strict = False,
) -> None:
    """Fit the embedding to a collection and, if it has labels, choose apbap's scales too."""
    target_file = check_output(out, inputs=inputs.files_of(Path(labels), *sources))
    import gpushape
    from gpushape.compute.devices import choose_device

    if target_file.exists() and target_file.stat().st_size:
        try:  # a model has no suffix of its own that could show a slip
            gpushape.Model.load(out)
        except InputError:
            raise InputError(f"cannot write {out}: it exists, and is not a model") from None

    target = choose_device(device)
    batch = inputs.load_shapes(sources, inputs.read_options(foreground, objects, ignore, y_axis))
    classes = None if labels == "none" else inputs.labels_of(batch, labels, optional=True)
    with progress("Fitting"):
        model = gpushape.fit(batch.contours.to(target), classes, seed=seed)
    model.save(out)
    print(f"Fitted the embedding to {counted(len(batch), 'shape')}.")
    if classes:
        print(
            f"Chose scales for {len(set(classes)):,} classes: {', '.join(map(str, model.scales))}"
        )
    inputs.enforce(strict, batch.skipped)
