"""The `demo` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import gpushape
from gpushape.cli import arguments as a
from gpushape.cli import pages
from gpushape.cli.output import print_rows, progress, say
from gpushape.errors import InputError
from gpushape.outputs import atomic_write

if TYPE_CHECKING:
    from PIL.Image import Image as Picture

_KINDS, _VARIANTS = 40, 6
_QUERIES = (6, 42, 108)
_SIDE = 256


def demo(
    out: Annotated[Path, Option("--out", "-o", help="A folder for the demo's files.")] = Path(
        "gpushape-demo"
    ),
    form: a.Format = "table",
    device: a.Device = None,
) -> None:
    """Generate pictures of shapes, index them, search them, and write a page of the results."""
    path = out / "demo.index"
    if not path.exists() and any(out.glob("*")):
        raise InputError(f"{out} holds other files; choose a new folder with --out")
    with gpushape.ShapeIndex(path, device) as index:
        with progress("Indexing"):
            _draw(out / "shapes", out / "queries")
            index.add(out / "shapes")
        say(f"Indexed {len(index)} generated shapes. The queries are turned, mirrored copies.")
        with progress("Searching"):
            queries = gpushape.io.load(out / "queries")
            results = index.search(queries, k=6)
        pages.search(out / "search.html", index, results, queries.contours.rings(), "accurate")
    print_rows(results.rows(), list(results.columns()), form)
    say(f"Try: {shlex.join(['gpushape', 'search', str(path), str(out / 'shapes' / '000.png')])}")


def _draw(shapes: Path, queries: Path) -> None:
    import torch
    from PIL import Image

    from gpushape.geometry import generate, rasterize, vary

    shapes.mkdir(exist_ok=True)
    queries.mkdir(exist_ok=True)
    outlines = vary(
        generate(_KINDS).repeat_interleave(_VARIANTS, 0), torch.Generator().manual_seed(0)
    )
    outlines /= outlines.abs().amax((1, 2), keepdim=True)
    masks = rasterize((outlines * 0.45 + 0.5) * _SIDE, (_SIDE, _SIDE), strokes=True)
    for number, mask in enumerate(masks.numpy()):
        _save(Image.fromarray(mask), shapes / f"{number:03}.png")
        if number in _QUERIES:
            mirrored = Image.fromarray(mask[::-1]).convert("L")
            turned = mirrored.rotate(35, Image.Resampling.BILINEAR, expand=True)
            _save(turned, queries / f"like-{number:03}.png")


def _save(picture: "Picture", path: Path) -> None:
    if not path.exists():
        with atomic_write(path) as file:
            picture.save(file, "PNG")
