"""Pictures that explain one reading or one comparison."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpushape.errors import InputError
from gpushape.geometry import close
from gpushape.io import Examined
from gpushape.report.svg import Drawn, Outline, as_array, as_rings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INK, _ACCENT, _BLUE = "#33425b", "#d9540f", "#2563b0"
_PREVIEW_SIDE = 1000  # larger pictures are thinned out for drawing
_MOST_PAIRS = 64


def inspection(examined: Sequence[Examined]) -> "Figure":
    """A row for each shape: its picture, mask, outline and closed view, and the choices made."""
    if not examined:
        raise InputError("the source holds nothing to inspect")
    figure = _figure(13, 2.9 * len(examined))
    for shape, row in zip(examined, figure.subplots(len(examined), 5, squeeze=False), strict=True):
        picture, mask, outline, closed, words = row
        for axes in row:
            axes.set_axis_off()
        if shape.picture:
            single = shape.picture.mode.startswith(("I", "F"))  # deeper than 8 bits
            pixels = np.asarray(shape.picture if single else shape.picture.convert("RGBA"))
            _show(picture, "picture", pixels, (0, 0))
        if shape.mask is not None:
            _show(mask, "mask", shape.mask, shape.offset, vmin=0, vmax=1)
        if shape.contours:
            [rings] = shape.contours.rings()
            for axes in (picture, mask):
                if axes.images:
                    _patch(axes, rings, fill=False, edgecolor=_ACCENT, linewidth=1)
            _draw(outline, rings, _ACCENT, title="shape")
            _draw(closed, close(shape.contours).points[0], _BLUE, title="closed view")
        lines = [f"{name}: {value}" for name, value in shape.choices.items()]
        _title(words, _wrap(shape.id, 30), loc="left", weight="bold")
        text = "\n".join(_wrap(line, 36, subsequent_indent="   ") for line in lines)
        words.text(0, 1, text, va="top", size=9, linespacing=1.6, color=_INK, parse_math=False)
    return figure


def comparison(
    first: Drawn,
    second: Drawn,
    pairs: Outline | None = None,
    names: tuple[str, str] = ("first", "second"),
    caption: str = "",
) -> "Figure":
    """Overlays two shapes that are already aligned.

    Args:
        pairs: Corresponding points, as indices [M,2] into the main rings, or -1 for no match.
    """
    figure = _figure(7, 7)
    axes = figure.subplots()
    axes.set_axis_off()
    a, b = as_rings(first)[0], as_rings(second)[0]
    for shape, colour in ((first, _BLUE), (second, _ACCENT)):
        _draw(axes, shape, colour)
    labels = [_wrap(name, 40).replace("$", r"\$") for name in names]
    figure.legend(axes.patches, labels, loc="outside upper center", ncols=2, frameon=False)
    if pairs is not None:
        matched = as_array(pairs).astype(int).reshape(-1, 2)
        matched = matched[(matched >= 0).all(1)]
        shown = matched[:: max(len(matched) // _MOST_PAIRS, 1)]
        ends = np.stack([a[shown[:, 0]], b[shown[:, 1]]])  # [2,M,2]
        axes.plot(ends[..., 0], ends[..., 1], color=_INK, linewidth=0.6, marker=".", markersize=2)
    figure.supxlabel(_wrap(caption, 80), size=10, color=_INK, parse_math=False)
    return figure


def _figure(width: float, height: float) -> "Figure":
    from matplotlib.figure import Figure  # not pyplot, which keeps global state

    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def _show(
    axes: "Axes", title: str, pixels: np.ndarray, offset: tuple[int, int], **scale: Any
) -> None:
    height, width = pixels.shape[:2]
    step = max(height, width) // _PREVIEW_SIDE + 1
    left, top = offset[0] - 0.5, offset[1] - 0.5
    extent = (left, left + width, top + height, top)
    axes.imshow(pixels[::step, ::step], cmap="gray", extent=extent, **scale)
    _title(axes, f"{title}, {width}×{height}")


def _patch(axes: "Axes", shape: Drawn, **style: Any) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    loops = (Path(np.concatenate([ring, ring[:1]]), closed=True) for ring in as_rings(shape))
    axes.add_patch(PathPatch(Path.make_compound_path(*loops), **style))


def _draw(axes: "Axes", shape: Drawn, colour: str, title: str = "") -> None:
    _patch(axes, shape, facecolor=(colour, 0.15), edgecolor=colour, linewidth=1.4)
    axes.autoscale_view()
    axes.set_aspect("equal", adjustable="datalim")
    axes.yaxis.set_inverted(True)
    _title(axes, title)


def _title(axes: "Axes", text: str, **style: Any) -> None:
    axes.set_title(text, size=10, color=_INK, parse_math=False, **style)


def _wrap(text: str, width: int, **style: Any) -> str:
    return "\n".join(textwrap.fill(line, width, max_lines=8, **style) for line in text.splitlines())
