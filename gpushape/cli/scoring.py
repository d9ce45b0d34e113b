"""The commands that work on a whole collection of files: `distances`, `evaluate` and `fit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import inputs, pages
from gpushape.cli.grouping import GroupBy, report_groups
from gpushape.cli.output import check_page, counted, print_rows, progress, say, writing
from gpushape.cli.skips import DEFAULT_SKIPPING, Skipping
from gpushape.errors import InputError
from gpushape.options import DEFAULT_INVARIANCE, DEFAULT_OPTIONS, Invariance, ReadOptions
from gpushape.outputs import check_output

_LABELS = "auto, folders, names, categories, a metadata field, or a CSV file of id,label"


def distances(
    sources: a.Sources,
    out: Annotated[Path, Option("--out", "-o", help="A .npz file for `ids` and `distances`.")],
    method: a.Method = a.ACCURATE,
    rerank: a.Rerank = None,
    neighbours: a.Neighbours = None,
    model: a.ModelPath = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Write the matrix of distances between all pairs of shapes."""
    check_output(out, ".npz", inputs=inputs.files_of(model, *sources))
    _check_neighbours(neighbours, rerank)
    import numpy as np

    batch = inputs.load_shapes(sources, options, device, skipping)
    [(name, uses)] = Counter(batch.ids).most_common(1)
    if uses > 1:
        raise InputError(f"several sources hold {name!r}; name a folder that holds them all")
    with progress("Comparing"):
        settings = {"model": model, "rerank": rerank, "neighbours": neighbours, **vars(invariance)}
        matrix = gpushape.pairwise(batch.contours, None, method, **settings)
    with writing(out) as file:
        np.savez(file, ids=np.array(batch.ids), distances=matrix.cpu().numpy())
    print(f"Wrote the distances between {counted(len(batch), 'shape')}.")
    skipping.enforce(batch.skipped)


def evaluate(
    sources: a.Sources,
    labels: Annotated[str, Option(help=f"Where classes come from: {_LABELS}.")] = "auto",
    group_by: GroupBy = None,
    method: a.Method = a.ACCURATE,
    rerank: a.Rerank = None,
    neighbours: a.Neighbours = None,
    model: a.ModelPath = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    html: a.Html = None,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Score retrieval and cross-validated classification of labelled shapes, in percent."""
    check_page(html)
    _check_neighbours(neighbours, rerank)

    batch = inputs.load_shapes(sources, options, device, skipping)
    classes = inputs.labels_of(batch, labels)
    with progress("Comparing"):
        settings = {"model": model, "rerank": rerank, "neighbours": neighbours, **vars(invariance)}
        found = gpushape.evaluate(batch, classes, method, group_by=group_by, **settings)
    row = {
        "method": f"{method}+{rerank}" if rerank else str(method),
        "shapes": found.shapes,
        "classes": len(found.classes),
        "bulls_eye": found.bulls_eye,
        "mean_average_precision": found.mean_average_precision,
        "recognition": found.recognition,
        "accuracy": found.accuracy,
    }
    confusions = [confusion._asdict() for confusion in found.confusions]
    details = {"calibration_error": found.calibration_error, "grouped_by": found.grouped_by}
    print_rows([row | details | {"confusions": confusions}], list(row), form)
    report_groups(found.grouped_by, "For the accuracy")
    if worst := [f"{a} as {b} ({count:,})" for a, b, count in found.confusions[:5]]:
        say(f"Most often misnamed: {', '.join(worst)}.")
    if html:
        pages.evaluation(html, found, batch.contours, str(row["method"]))
    skipping.enforce(batch.skipped)


def fit(
    sources: a.Sources,
    out: Annotated[Path, Option("--out", "-o", help="The model file to write.")],
    labels: Annotated[str, Option(help=f"Where classes come from: none, {_LABELS}.")] = "auto",
    seed: Annotated[int, Option(min=0, help="Seeds the sampling and the warps.")] = 0,
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Fit the embedding to a collection and, given labels, accurate and apbap too."""
    target = check_output(out, inputs=inputs.files_of(Path(labels), *sources))

    if target.exists() and target.stat().st_size:
        try:  # a model has no suffix of its own that could show a slip
            gpushape.Model.load(out)
        except InputError:
            raise InputError(f"cannot write {out}: it exists, and is not a model") from None

    batch = inputs.load_shapes(sources, options, device, skipping)
    classes = None if labels == "none" else inputs.labels_of(batch, labels, optional=True)
    with progress("Fitting"):
        model = gpushape.fit(batch.contours, classes or None, seed=seed)
    model.save(out)
    among = f" in {len(set(classes)):,} classes" if classes else ""
    print(f"Learned from {counted(len(batch), 'shape')}{among}.")
    parts = {"embedding": "The embedding"}
    parts |= {"weights": "accurate's weights", "scales": "apbap's scales"} if classes else {}
    for part, name in parts.items():
        kept = getattr(model, part) == getattr(gpushape.Model.default(), part)
        print(f"{name}: {'the default, since no gain was shown' if kept else 'fitted'}.")
    skipping.enforce(batch.skipped)


def _check_neighbours(neighbours: int | None, rerank: str | None) -> None:
    if neighbours and not rerank:
        raise InputError("--neighbours needs --rerank lcdp")
