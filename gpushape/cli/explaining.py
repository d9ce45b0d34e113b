"""The `inspect` and `compare` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gpushape.cli import inputs
from gpushape.cli import options as o
from gpushape.cli.output import print_rows, printable, writing
from gpushape.errors import InputError
from gpushape.outputs import check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpushape.io import Batch, ReadOptions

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
    foreground: o.Foreground = o.Foregrounds.auto,
    objects: o.Objects = o.ObjectChoices.largest,
    ignore: o.Ignore = None,
    y_axis: o.YAxis = o.YAxes.auto,
) -> None:
    """Show how a file is read: its mask, outline and closed view, and the choices made."""
    out = _target(out or Path("gpushape-inspect.png"), source)
    from gpushape.io import examine
    from gpushape.report import inspection

    examined = examine(source, inputs.read_options(foreground, objects, ignore, y_axis), limit)
    for shape in examined:
        print(printable(shape.id))
        for name, choice in shape.choices.items():
            print(printable(f"  {name}: {choice}"))
    _save(inspection(examined), out)


def compare(
    first: Annotated[Path, Argument(metavar="A", help="A file that holds one shape.")],
    second: Annotated[Path, Argument(metavar="B", help="Another, which is aligned onto A.")],
    out: Picture = None,
    method: o.Method = o.Methods.accurate,
    model: o.ModelPath = None,
    mirror: o.Mirror = True,
    form: o.Format = o.Formats.table,
    device: o.Device = None,
    foreground: o.Foreground = o.Foregrounds.auto,
    objects: o.Objects = o.ObjectChoices.largest,
    ignore: o.Ignore = None,
    y_axis: o.YAxis = o.YAxes.auto,
) -> None:
    """Give the distance between two shapes, and a picture of why."""
    out = _target(out or Path("gpushape-compare.png"), first, second)
    import gpushape
    from gpushape.compute.devices import choose_device
    from gpushape.report import comparison

    options = inputs.read_options(foreground, objects, ignore, y_axis)
    a, b = (_only_shape(path, options) for path in (first, second))
    fixed, moving = (batch.contours.to(choose_device(device)) for batch in (a, b))
    found = gpushape.compare(fixed, moving, method=method.value, model=model, mirror=mirror)
    row = {
        name: getattr(found, name) for name in ("distance", "view", "mirrored", "rotation", "scale")
    }
    details = {
        "view_distances": found.view_distances,
        "embedding_distance": found.embedding_distance,
        "pairs": found.pairs.tolist(),
    }
    print_rows([row | details], list(row), form)
    caption = (
        f"{method.value} distance {found.distance:.4f}; best view: {found.view}; "
        f"{'mirrored, ' * found.mirrored}turned {found.rotation:.0f}°, scaled {found.scale:.2f}×"
    )
    _save(comparison(found.first, found.second, found.pairs, (a.ids[0], b.ids[0]), caption), out)


def _only_shape(path: Path, options: "ReadOptions") -> "Batch":
    batch = inputs.load_shapes([path], options)
    if len(batch) > 1:
        raise InputError(f"{path} holds {len(batch):,} shapes, and compare takes one a file")
    return batch


def _target(out: Path, *sources: Path) -> Path:
    check_output(out, ".png", ".svg", ".pdf", inputs=inputs.files_of(*sources))
    return out


def _save(figure: "Figure", out: Path) -> None:
    with writing(out) as file:
        figure.savefig(file, format=out.suffix[1:].lower())
