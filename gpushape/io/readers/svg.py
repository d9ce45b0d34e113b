"""SVG, drawn by resvg and then read as a picture. Coordinates are those of its viewBox."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.extras import import_extra
from gpushape.io.items import Item, Skipped
from gpushape.io.limits import MAX_SVG_BYTES, check_limit
from gpushape.io.pictures.rendering import render
from gpushape.io.readers.pictures import picture_items
from gpushape.options import ReadOptions

_SIDE = 512  # pixels that the longer side of one shape's picture gets
_SHEET_SIDE = 2048  # the same for a drawing that is to give many shapes
_UNSIZED = 8192  # units in which a drawing that states no size is looked for
_MARGIN = 2  # pixels
_FRAGMENT = re.compile(r"\s*#[^/\\]*")
_LENGTH = re.compile(r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*([a-z]*)\s*")
_PIXELS_A_UNIT = {
    "": 1,
    "px": 1,
    "in": 96,
    "cm": 96 / 2.54,
    "mm": 96 / 25.4,
    "pt": 4 / 3,
    "pc": 16,
    "em": 16,
}


class _Window(NamedTuple):
    """A rectangle of the drawing, in its own units."""

    left: float
    top: float
    width: float
    height: float


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    import_extra("resvg_py")
    root = _parsed(entry)
    window = _frame(root)
    drawing = _embeddable(root, window)
    if options.objects == "auto":
        options = replace(options, objects="whole")
    side = _SIDE if options.objects in ("whole", "largest") else _SHEET_SIDE

    # A small drawing on a large page is drawn again, closer up.
    for _ in range(3):
        scale = max(window.width, window.height) / side
        picture = _drawn(drawing, window, scale, crisp=options.objects == "labels")
        left, top, right, bottom = _painted(picture)
        shown, window = (
            window,
            _Window(
                window.left + left * scale,
                window.top + top * scale,
                (right - left) * scale,
                (bottom - top) * scale,
            ),
        )
        if max(right - left, bottom - top) > side / 2:
            break
    if picture.getcolors(1):  # it is painted all over, in one colour
        picture, options = Image.new("L", picture.size, 255), replace(options, foreground="light")

    grid = scale, complex(shown.left + scale / 2, shown.top + scale / 2)
    for found in picture_items(entry.name, picture, options, {}):
        yield found._replace(grid=grid) if isinstance(found, Item) else found


def _parsed(entry: Entry) -> ElementTree.Element:
    check_limit(entry.size, MAX_SVG_BYTES, "bytes")
    with entry.open() as file:
        try:
            root = ElementTree.parse(file).getroot()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(f"it is not valid XML: {error}") from None
    if _local(root.tag) != "svg":
        raise InputError("it is XML, but not SVG")
    return root


def _frame(root: ElementTree.Element) -> _Window:
    box = re.findall(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?", root.get("viewBox", "")[:200])
    if len(box) == 4:
        frame = _Window(*map(float, box))
    else:
        frame = _Window(0, 0, _length(root.get("width", "")), _length(root.get("height", "")))
    if not (min(frame[2:]) > 1e-9 and max(map(abs, frame)) < 1e15):
        raise InputError("its width or height is zero or absurd")
    return frame


def _length(text: str) -> float:
    found = _LENGTH.fullmatch(text[:50])
    return (
        float(found[1]) * _PIXELS_A_UNIT[found[2]]
        if found and found[2] in _PIXELS_A_UNIT
        else _UNSIZED
    )


def _embeddable(root: ElementTree.Element, frame: _Window) -> str:
    """Its text, fit to lie inside another SVG, and without the links by which resvg opens files."""
    for element in root.iter():
        for name, value in element.items():
            is_inside = value.startswith("data:image/") and "," in value
            if _local(name) == "href" and not (is_inside or (_FRAGMENT.fullmatch(value))):
                del element.attrib[name]
    root.attrib |= dict(zip(("x", "y", "width", "height"), map(str, frame), strict=True))
    try:
        return ElementTree.tostring(root, "unicode")
    except RecursionError:
        raise InputError("its elements are nested too deeply") from None


def _drawn(drawing: str, window: _Window, scale: float, crisp: bool) -> Image.Image:
    """Whole pixels only, so that a painted background reaches the picture's edge."""
    columns, rows = (max(math.floor(side / scale + 1e-6), 1) for side in window[2:])
    box = f"{window.left} {window.top} {columns * scale} {rows * scale}"
    text = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{columns}" height="{rows}" '
        f'viewBox="{box}">{drawing}</svg>'
    )
    try:
        png = render(
            text,
            dpi=96,
            skip_system_fonts=not re.search(r"[<:]text\b", drawing),
            shape_rendering="crisp_edges" if crisp else "geometric_precision",
        )
    except ValueError as error:
        raise InputError(f"it cannot be drawn: {error}") from None
    return Image.open(BytesIO(png), formats=["PNG"]).convert("RGBA")


def _painted(picture: Image.Image) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of what differs from the background, with a margin."""
    pixels = np.asarray(picture).view(np.uint32)[..., 0]
    background = pixels[0, 0] if picture.getchannel("A").getextrema()[0] else 0
    if not pixels.any():
        raise InputError("it draws nothing")
    whole = (0, 0, *picture.size)
    box = Image.fromarray(pixels != background).getbbox() or whole
    low, high = (
        np.maximum(np.subtract(box[:2], _MARGIN), 0),
        np.minimum(np.add(box[2:], _MARGIN), picture.size),
    )
    return (*low.tolist(), *high.tolist())


def _local(name: str) -> str:
    return name.rpartition("}")[2]
