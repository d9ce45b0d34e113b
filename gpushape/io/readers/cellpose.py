"""Cellpose's `_cp_outlines.txt`: a cell a line, as x,y,x,y… of the pixels along its edge."""

import re
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, as_outline
from gpushape.io.limits import MAX_PIXELS, MAX_VERTICES, check_limit
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.options import ReadOptions

_AS_COMMAS = str.maketrans(";\t", ",,", '"')  # as a spreadsheet may have saved it
_ROW = re.compile(rb"(\d{1,9},\d{1,9},){8}")


def recognises(entry: Entry) -> bool:
    """By its name, or by a first row that walks from pixel to pixel."""
    if "_cp_outlines" in entry.location.rpartition("/")[2]:
        return True
    with entry.open() as file:
        row = _ROW.match(file.read(256).lstrip(b"\xef\xbb\xbf\r\n"))
    points = np.array(row[0].split(b",")[:-1] if row else [], int).reshape(-1, 2)
    return bool(row and (np.abs(np.diff(points, axis=0)).max(1) == 1).all())


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    lines = (match[0] for match in re.finditer(r"\S[^\r\n]*", entry.text()))
    return in_parcels(
        _cell, ((len(line), f"{entry.name}#{n}", line) for n, line in enumerate(lines))
    )


def _cell(id: str, line: str) -> Iterator[Item]:
    """The pixels of the edge belong to the cell, so a polygon through them would be too small."""
    line = line.translate(_AS_COMMAS)
    check_limit(line.count(",") / 2, MAX_VERTICES, "vertices")
    points = as_outline(line.strip(", \t").split(","))
    if points.min() < 0 or points.max() > MAX_PIXELS or (points % 1).any():
        raise InputError("its coordinates are not the numbers of pixels")
    left, top = corner = (points.min(0) - 1).clip(0).astype(int).tolist()
    width, height = (points.max(0) - corner + 2).astype(int).tolist()
    check_limit(width * height, MAX_PIXELS, "pixels")
    check_limit(np.abs(np.diff(points, axis=0)).sum(), 4 * MAX_VERTICES, "pixels of edge")
    canvas = Image.new("L", (width, height))
    pen, path = ImageDraw.Draw(canvas), (points - corner).ravel().tolist()
    pen.polygon(path, 1)
    pen.line(path + path[:2], 1)
    yield Item(id, np.asarray(canvas) > 0, {}, (left, top))
