"""The `inspect` and `compare` commands."""

import shlex
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import inputs
from gpushape.cli.output import print_rows, writing
from gpushape.cli.skips import DEFAULT_SKIPPING, Skipping
from gpushape.errors import InputError
from gpushape.options import DEFAULT_INVARIANCE, DEFAULT_OPTIONS, Invariance, ReadOptions
from gpushape.outputs import check_output
from gpushape.tables import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpushape.geometry import Contours, Shapes
    from gpushape.index import ShapeIndex
    from gpushape.index.storage.records import Id
    from gpushape.io import Examined, Skipped

Picture = Annotated[
    Path | None,
    Option(
        "--out",
        "-o",
        help="The picture: a .png, .svg or .pdf.",
        show_default="gpushape-COMMAND.png",
    ),
]

_DETAILS = ("view_distances", "field_distance", "embedding_distance", "margin_factor")


class _Side(NamedTuple):
    name: str
    shape: "Contours | Shapes"
    skipped: list["Skipped"]
    metadata: list[dict[str, Any]]


def inspect(
    source: Annotated[str, Argument(metavar="FILE", help="A file, folder or archive, or FILE#ID.")],
    out: Picture = None,
    index: a.StoredIn = None,
    limit: Annotated[int, Option(min=1, max=50, help="How many shapes to show.")] = 6,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Show how a file is read: its mask, rings and closed view, and the choices made."""
    out = _target(out or Path("gpushape-inspect.png"), source)
    with inputs.open_index(index, "cpu") if index else nullcontext() as shapes:
        id_ = _stored_id(source, shapes, options)
        if shapes is not None and id_ is not None:
            examined = [_as_stored(shapes, id_)]
        else:
            examined = gpushape.io.examine(source, options, limit)
    for shape in examined:
        print(printable(shape.id))
        for name, choice in shape.choices.items():
            print(printable(f"  {name}: {choice}"))
    _save(gpushape.report.inspection(examined), out)


def compare(
    first: Annotated[str, Argument(metavar="A", help="A file of one shape, or FILE#ID.")],
    second: Annotated[str, Argument(metavar="B", help="Another, which is aligned onto A.")],
    partial: Annotated[bool, Option("--partial", help="A is a piece of B.")] = False,
    out: Picture = None,
    index: a.StoredIn = None,
    method: a.Method = a.ACCURATE,
    model: a.ModelPath = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    skipping: Skipping = DEFAULT_SKIPPING,
) -> None:
    """Give the distance between two shapes, and a picture of why."""
    from gpushape.io.partial import PieceOptions
    from gpushape.methods import get_method
    from gpushape.methods.model import as_model
    from gpushape.methods.pieces import PieceComparison, compare_piece, piece_invariance

    out = _target(out or Path("gpushape-compare.png"), first, second)
    with inputs.open_index(index, device) if index else nullcontext() as shapes:
        fixed, moving = (
            _only_shape(text, _stored_id(text, shapes, options), shapes, reading, device, skipping)
            for text, reading in (
                (first, PieceOptions.of(options) if partial else options),
                (second, options),
            )
        )
        learned = as_model(shapes.model if shapes is not None and not model else model)
    found: gpushape.Comparison | PieceComparison
    if partial:
        invariance = piece_invariance(get_method(method, learned, **vars(invariance)), learned)
        found = compare_piece(fixed.shape, moving.shape, invariance, fixed.metadata)
        names, details = ["distance", "share", "mirrored", "rotation", "scale", "x", "y"], {}
        summary, pairs = f"distance {found.distance:.4f}; explains {found.share:.0%}", None
    else:
        found = gpushape.compare(
            fixed.shape, moving.shape, method, model=learned, **vars(invariance)
        )
        names, pairs = ["distance", "view", "mirrored", "rotation", "scale"], found.pairs
        details = {name: getattr(found, name) for name in _DETAILS} | {"pairs": pairs.tolist()}
        summary = f"{method} distance {found.distance:.4f}; best view: {found.view}"
    print_rows([{name: getattr(found, name) for name in names} | details], names, form)
    pose = f"{'mirrored, ' * found.mirrored}turned {found.rotation:.0f}°, scaled {found.scale:.2f}×"
    rings = found.first_rings, found.second_rings
    _save(
        gpushape.report.comparison(*rings, pairs, (fixed.name, moving.name), f"{summary}; {pose}"),
        out,
    )
    skipping.enforce(fixed.skipped + moving.skipped)


def _stored_id(text: str, index: "ShapeIndex | None", options: ReadOptions) -> "Id | None":
    """None if the text names a file, or a shape in one."""
    if (id_ := None if index is None else index.resolve([text], options).get(text)) is None:
        advice = ", or name its index with --index" if index is None else inputs.NOT_STORED
        inputs.check_present([text], advice)
    return id_


def _as_stored(index: "ShapeIndex", id_: "Id") -> "Examined":
    shapes, [fields] = index.shapes(id_), index.metadata(id_)
    contours = replace(gpushape.resample(shapes.outlines()), others=shapes.polygons())
    facts = {"read from": "the index"} | {name: str(value) for name, value in fields.items()}
    return gpushape.io.Examined(str(id_), None, None, (0, 0), contours, facts)


def _only_shape(
    text: str,
    id_: "Id | None",
    index: "ShapeIndex | None",
    options: ReadOptions,
    device: str | None,
    skipping: Skipping,
) -> _Side:
    if index is not None and id_ is not None:
        return _Side(str(id_), index.shapes(id_).to(index.device), [], index.metadata(id_))
    batch = inputs.load_shapes([text], options, device, skipping)
    if len(batch) > 1:
        from gpushape.io.selection import source_of

        example = shlex.quote(source_of(batch.ids[0], text))
        raise InputError(f"{text} holds {len(batch):,} shapes; name one, such as {example}")
    return _Side(batch.ids[0], batch.contours, batch.skipped, batch.metadata)


def _target(out: Path, *sources: str) -> Path:
    check_output(out, ".png", ".svg", ".pdf", inputs=inputs.files_of(*sources))
    return out


def _save(figure: "Figure", out: Path) -> None:
    with writing(out) as file:
        figure.savefig(file, format=out.suffix[1:].lower())
