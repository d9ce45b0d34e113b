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
from gpushape.io.limits import MAX_SVG_BYTES
from gpushape.io.pictures.rendering import render
from gpushape.io.readers.pictures import picture_items
from gpushape.options import Objects, ReadOptions

_SIDE = 512  # pixels that the longer side of one shape's picture gets
_SHEET_SIDE = 2048  # the same for a drawing that is to give many shapes
_UNSIZED = 8192  # units in which a drawing that states no size is looked for
_MARGIN = 2  # pixels
_INNER_LINK = re.compile(r"\s*(data:[^#,]*,|#[^/\\]*$)")
_CREATOR = "{*}metadata//{*}creator//{*}title"
_NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
_AN_INCH = {"": 96, "px": 96, "in": 1, "cm": 2.54, "mm": 25.4, "pt": 72, "pc": 6, "em": 6}


class _Window(NamedTuple):
    """A rectangle of the drawing, in its own units."""

    left: float
    top: float
    width: float
    height: float


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    import_extra("resvg_py")
    root = _parsed(entry)
    frame = _frame(root)
    if options.objects == "auto":
        options = replace(options, objects="whole")
    picture, grid = _close_up(_embeddable(root, frame), frame, options.objects)
    if picture.getcolors(1):  # it is painted all over, in one colour
        picture, options = Image.new("L", picture.size, 255), replace(options, foreground="light")
    if any("Matplotlib" in (title.text or "") for title in root.iterfind(_CREATOR)):
        picture.info["Software"] = "Matplotlib"  # as in its PNG files, whose axes are left out
    for found in picture_items(entry.name, picture, options, {}):
        yield found._replace(grid=grid) if isinstance(found, Item) else found


def _parsed(entry: Entry) -> ElementTree.Element:
    with entry.open(limit=MAX_SVG_BYTES) as file:
        content = file.read()
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"it is not valid XML: {error}") from None
    if _local(root.tag) != "svg":
        raise InputError("it is XML, but not SVG")
    return root


def _frame(root: ElementTree.Element) -> _Window:
    box = re.findall(_NUMBER, root.get("viewBox", "")[:200])
    if len(box) == 4:
        frame = _Window(*map(float, box))
    else:
        frame = _Window(0, 0, _length(root.get("width", "")), _length(root.get("height", "")))
    if not (min(frame[2:]) > 1e-9 and max(map(abs, frame)) < 1e15):
        raise InputError("its width or height is zero or absurd")
    return frame


def _length(text: str) -> float:
    found = re.fullmatch(f"({_NUMBER})({'|'.join(_AN_INCH)})", text[:50].strip())
    return float(found[1]) * 96 / _AN_INCH[found[2]] if found else _UNSIZED


def _embeddable(root: ElementTree.Element, frame: _Window) -> str:
    """Its text, fit to lie inside another SVG, and without the links by which resvg opens files."""
    for element in root.iter():
        for name, value in element.items():
            if _local(name) == "href" and not _INNER_LINK.match(value):
                del element.attrib[name]
    root.attrib |= dict(zip(("x", "y", "width", "height"), map(str, frame), strict=True))
    try:
        return ElementTree.tostring(root, "unicode")
    except RecursionError:
        raise InputError("its elements are nested too deeply") from None


def _close_up(
    drawing: str, window: _Window, objects: Objects
) -> tuple[Image.Image, tuple[float, complex]]:
    """Its picture and that picture's grid. A small drawing on a large page is drawn again."""
    side = _SIDE if objects in ("whole", "largest") else _SHEET_SIDE
    for _ in range(3):
        scale, corner = max(window.width, window.height) / side, np.array(window[:2])
        picture = _drawn(drawing, window, scale, crisp=objects == "labels")
        start, extent = _painted(picture)
        if extent.max() > side / 2:
            break
        window = _Window(*(corner + start * scale), *(extent * scale))
    return picture, (float(scale), complex(*(corner + scale / 2)))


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


def _painted(picture: Image.Image) -> tuple[np.ndarray, np.ndarray]:
    """The corner [2] and the extent [2] of what differs from the background, with a margin."""
    pixels = np.asarray(picture).view(np.uint32)[..., 0]
    background = pixels[0, 0] if picture.getchannel("A").getextrema()[0] else 0
    if not pixels.any():
        raise InputError("it draws nothing")
    box = Image.fromarray(pixels != background).getbbox() or (0, 0, *picture.size)
    start = np.maximum(np.subtract(box[:2], _MARGIN), 0)
    return start, np.minimum(np.add(box[2:], _MARGIN), picture.size) - start


def _local(name: str) -> str:
    return name.rpartition("}")[2]
