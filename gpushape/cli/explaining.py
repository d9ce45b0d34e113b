"""The `inspect` and `compare` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import inputs
from gpushape.cli.output import print_rows, printable, writing
from gpushape.errors import InputError
from gpushape.options import DEFAULT_INVARIANCE, DEFAULT_OPTIONS, Invariance, ReadOptions
from gpushape.outputs import check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpushape.io import Batch

Picture = Annotated[
    Path | None,
    Option(
        "--out",
        "-o",
        help="The picture: a .png, .svg or .pdf.",
        show_default="gpushape-COMMAND.png",
    ),
]


def inspect(
    source: Annotated[Path, Argument(metavar="FILE", help="A file, folder or archive.")],
    out: Picture = None,
    limit: Annotated[int, Option(min=1, max=50, help="How many shapes to show.")] = 6,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Show how a file is read: its mask, rings and closed view, and the choices made."""
    out = _target(out or Path("gpushape-inspect.png"), source)
    examined = gpushape.io.examine(source, options, limit)
    for shape in examined:
        print(printable(shape.id))
        for name, choice in shape.choices.items():
            print(printable(f"  {name}: {choice}"))
    _save(gpushape.report.inspection(examined), out)


def compare(
    first: Annotated[Path, Argument(metavar="A", help="A file that holds one shape.")],
    second: Annotated[Path, Argument(metavar="B", help="Another, which is aligned onto A.")],
    out: Picture = None,
    method: a.Method = a.ACCURATE,
    model: a.ModelPath = None,
    invariance: Invariance = DEFAULT_INVARIANCE,
    form: a.Format = "table",
    device: a.Device = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Give the distance between two shapes, and a picture of why."""
    out = _target(out or Path("gpushape-compare.png"), first, second)
    fixed, moving = (_only_shape(path, options, device) for path in (first, second))
    found = gpushape.compare(
        fixed.contours, moving.contours, method, model=model, **vars(invariance)
    )
    row = {
        name: getattr(found, name) for name in ("distance", "view", "mirrored", "rotation", "scale")
    }
    details = {
        "view_distances": found.view_distances,
        "field_distance": found.field_distance,
        "embedding_distance": found.embedding_distance,
        "pairs": found.pairs.tolist(),
    }
    print_rows([row | details], list(row), form)
    caption = (
        f"{method} distance {found.distance:.4f}; best view: {found.view}; "
        f"{'mirrored, ' * found.mirrored}turned {found.rotation:.0f}°, scaled {found.scale:.2f}×"
    )
    names = fixed.ids[0], moving.ids[0]
    _save(
        gpushape.report.comparison(
            found.first_rings, found.second_rings, found.pairs, names, caption
        ),
        out,
    )


def _only_shape(path: Path, options: ReadOptions, device: str | None) -> "Batch":
    batch = inputs.load_shapes([path], options, device)
    if len(batch) > 1:
        raise InputError(f"{path} holds {len(batch):,} shapes, and compare takes one a file")
    return batch


def _target(out: Path, *sources: Path) -> Path:
    check_output(out, ".png", ".svg", ".pdf", inputs=inputs.files_of(*sources))
    return out


def _save(figure: "Figure", out: Path) -> None:
    with writing(out) as file:
        figure.savefig(file, format=out.suffix[1:].lower())
