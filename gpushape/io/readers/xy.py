"""Text or CSV with a point a row: one outline, or several told apart by ids or blank lines."""

import re
from collections.abc import Iterator
from statistics import mode
from typing import Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped, as_outline, attempt, record_ids
from gpushape.io.parsing.grouping import group_rows, is_in_runs
from gpushape.io.parsing.planar import project
from gpushape.io.parsing.tables import Table, is_number, parse_numeric, read_points, split_rows
from gpushape.options import ReadOptions

_LONGITUDE = "lon|long|lng|longitude"
_AXES = (("x", "y"), (_LONGITUDE, "lat|latitude"), ("easting", "northing"), ("col|column", "row"))
_TITLE_ROWS = 100


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    table = parse_numeric(entry.text())
    header, start, (x, y) = _layout(table)
    points, lines, columns = read_points(table, start, len(header), x, y)
    others = [(header[place], cells) for place, cells in columns.items()]
    keys, groups = group_rows(points, lines, others)
    ids = [entry.name] if keys == [None] else record_ids(entry.name, keys)
    in_degrees = _names(header[x], _LONGITUDE)
    y_sign = options.y_sign("up" if in_degrees or _names(header[x], "easting") else "down")
    named = {title: np.array(cells, object) for title, cells in others if title}
    for id, group in zip(ids, groups, strict=True):
        yield from attempt(_item, id, points[group], in_degrees, y_sign, _shared(named, group))


def _item(
    id: str, points: np.ndarray, in_degrees: bool, y_sign: int, metadata: dict[str, Any]
) -> Iterator[Item]:
    outline = as_outline(points)
    yield Item(id, (project(outline, outline) if in_degrees else outline) * (1, y_sign), metadata)


def _names(title: str, axis: str) -> bool:
    """Whether a column's title is the axis, alone or as in "X (mm)", "pos_x" and "xCoord"."""
    pattern = rf"([a-z]+[ _.])?({axis})(coord|coordinate|pos|[ _.(\[-].*)?"
    return re.fullmatch(pattern, title.lower()) is not None


def _layout(table: Table) -> tuple[list[str], int, tuple[int, int]]:
    """The columns' titles ("" for none), the first row of data, and where x and y are."""
    sample = table.rows(slice(0, None, len(table.texts) // 64 + 1))
    data = [row for row in sample if sum(map(is_number, row)) >= 2] or sample
    width = mode(map(len, data))
    numeric = mode(tuple(map(is_number, row)) for row in data if len(row) == width)
    above = table.rows(slice(_TITLE_ROWS))
    patterns = [tuple(map(is_number, row[:width])) for row in above]
    first = patterns.index(numeric) if numeric in patterns else 0

    candidates = [(0, row) for row in split_rows(table.comments, table.separator)] + list(
        enumerate(above[:first], 1)
    )
    for start, row in reversed(candidates):
        header = [cell.strip() for cell in row]
        if len(header) == width - 1 and not is_number(row[0] if row else ""):
            header.insert(0, "")  # R gives its row names no title
        axes = _named_axes(header) if len(header) >= width else None
        if axes and all(place < width and numeric[place] for place in axes):
            return header, start, axes

    if first and len(above[first - 1]) == width and any(map(is_number, above[first - 1])):
        first -= 1  # no title but a damaged point, to be reported with its line
    if first < len(above) and [cell.strip() for cell in above[first]] == ["", "0", "1"]:
        first += 1  # pandas' default titles
    return [""] * width, first, _unnamed_axes(table, first, numeric)


def _named_axes(header: list[str]) -> tuple[int, int] | None:
    for axes in _AXES:
        x, y = ([i for i, title in enumerate(header) if _names(title, axis)] for axis in axes)
        if len(x) > 1 or len(y) > 1:
            x, y = ([i for i in found if len(header[i]) == 1] for found in (x, y))
        if len(x) == len(y) == 1 and x != y:
            return x[0], y[0]
    return None


def _unnamed_axes(table: Table, start: int, numeric: tuple[bool, ...]) -> tuple[int, int]:
    """Of more than two numeric columns, those that are neither ids nor counters."""
    places = [place for place, holds_numbers in enumerate(numeric) if holds_numbers]
    if len(places) > 2:
        rows = table.rows(slice(start, None))
        whole = [row for row in rows if len(row) == len(numeric) and is_number(row[places[0]])]
        places = [p for p in places if not _is_bookkeeping([row[p].strip() for row in whole])]
    if len(places) != 2:
        raise InputError(
            f"it is unclear which of its {len(numeric)} columns are x and y; "
            "write one point a row, under a header such as id,x,y"
        )
    return places[0], places[1]


def _is_bookkeeping(cells: list[str]) -> bool:
    if is_in_runs(cells):
        return True
    if not all(cell.isdecimal() and len(cell) < 18 for cell in cells):
        return False
    counter = np.array([int(cell) for cell in cells])
    return bool(counter[0] <= 1 and ((np.diff(counter) == 1) | (counter[1:] == counter[0])).all())


def _shared(columns: dict[str, np.ndarray], rows: np.ndarray) -> dict[str, Any]:
    """The values that all of an outline's rows agree on."""
    values = {name: set(cells[rows].tolist()) - {""} for name, cells in columns.items()}
    return {name: found.pop() for name, found in values.items() if len(found) == 1}
