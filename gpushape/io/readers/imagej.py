"""ImageJ's .roi files, each one selection. A RoiSet.zip is an ordinary archive of them."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.extras import import_extra
from gpushape.io.items import Item, as_outline
from gpushape.io.limits import MAX_RECORD_BYTES, check_limit
from gpushape.io.parsing.drawn import clipped_items, drawn_items, size_of
from gpushape.io.parsing.figures import ellipse, rectangle
from gpushape.io.parsing.lines import keeps_lines, ribbon
from gpushape.io.parsing.polygons import nested, region_of
from gpushape.options import ReadOptions

_AREAS = ("polygon", "rect", "oval", "freehand", "traced")
_LINES = ("line", "polyline", "freeline")
_OVERLAYS = ("text", "image")  # these are stored as rectangles
_FIELDS = ("name", "group", "position", "c_position", "z_position", "t_position")
_SPLINE_POINTS = 1000

logging.getLogger("roifile").addHandler(logging.NullHandler())  # its faults become reasons


def read(entry: Entry, options: ReadOptions) -> Iterator[Item]:
    roifile = import_extra("roifile")
    check_limit(entry.size, MAX_RECORD_BYTES, "bytes")
    with entry.open() as file:
        content = file.read()
    try:
        roi = roifile.ImagejRoi.frombytes(content)
        rings = roi.coordinates(multi=True)
    except Exception as error:  # of any type that unpacking bytes can raise
        raise InputError(f"it cannot be read as an ImageJ ROI: {error}") from None

    subtype = roi.subtype.name.lower()
    kind = subtype if subtype in _OVERLAYS else roi.roitype.name.lower()
    if kind not in _AREAS and not (kind in _LINES and keeps_lines(options)):
        raise InputError(f"it is a selection of the type {kind}, which has no area")
    fields = {name: value for name in _FIELDS if (value := getattr(roi, name))}
    fields["type"] = "composite" if roi.composite else kind
    size = size_of(None, None)
    if not roi.composite:
        return drawn_items(entry.name, [_ring(roi, kind, rings[0])], size, options.objects, fields)
    if not (rings := [as_outline(ring) for ring in rings if len(ring) > 3]):
        raise InputError("its outline has zero area")
    return clipped_items(entry.name, region_of(nested(rings)), size, options.objects, fields)


def _ring(roi: Any, kind: str, points: np.ndarray) -> np.ndarray:
    if kind in _LINES:
        return ribbon(points)
    if kind in ("rect", "oval"):
        corners = np.array([(roi.left, roi.top), (roi.right, roi.bottom)], float)
        if roi.subpixelrect:
            corners = np.cumsum([(roi.xd, roi.yd), (roi.widthd, roi.heightd)], 0)
        first, second = as_outline([*corners] * 2)[:2]
        radius = max(roi.rounded_rect_arc_size, 0) / 2
        return ellipse(first, second) if kind == "oval" else rectangle(first, second, radius)
    ring = as_outline(points)
    return _spline(ring) if roi.options & type(roi.options).SPLINE_FIT else ring


def _spline(knots: np.ndarray) -> np.ndarray:
    """Only the knots are stored. ImageJ spaces them by the root of their distance."""
    from scipy.interpolate import CubicSpline

    closed = np.concatenate([knots, knots[:1]])
    gaps = np.hypot(*np.diff(closed, axis=0).T) ** 0.5
    along = np.cumsum([0, *gaps.clip(gaps.max() / 1e6 + 1e-3)])
    stops = np.linspace(0, along[-1], max(_SPLINE_POINTS, len(knots)), endpoint=False)
    return CubicSpline(along, closed, bc_type="periodic")(stops)
