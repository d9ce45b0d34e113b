"""Where a table's points begin, and which of its columns are x, y and the keys."""

import re
from statistics import mode
from typing import NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.parsing.columns import Column
from gpushape.io.parsing.grouping import is_in_runs
from gpushape.io.parsing.tables import Table, is_number, split_rows

LONGITUDE = "lon|long|lng|longitude"
_AXES = (("x", "y"), (LONGITUDE, "lat|latitude"), ("easting", "northing"), ("col|column", "row"))
_WORD = re.compile(r"^[^\W\d]| [^\W\d]{2}")
_TITLE_ROWS = 100


class Layout(NamedTuple):
    titles: list[str]  # "" where a column has none
    start: int  # the first row of data
    x: int
    y: int
    keys: tuple[int, ...] = ()  # the columns that tell outlines apart, if they are known


def layout_of(table: Table, columns: str | None) -> Layout:
    sample = [*map(_pattern, table.rows(slice(0, None, len(table.texts) // 48 + 1)))]
    data = [pattern for pattern in sample if sum(pattern) >= 2] or sample
    width = mode(map(len, data))
    numeric = mode(pattern for pattern in data if len(pattern) == width)
    above = table.rows(slice(_TITLE_ROWS))
    first = next((n for n, row in enumerate(above) if _pattern(row[:width]) == numeric), 0)

    comments = [(0, row) for row in split_rows(table.comments, table.separator)]
    headers = []  # the nearest to the data first
    for start, row in reversed([*comments, *enumerate(above[:first], 1)]):
        titles = [cell.strip() for cell in row]
        if len(titles) == width - 1 and not is_number(row[0] if row else ""):
            titles.insert(0, "")  # R gives its row names no title
        if len(titles) >= width:
            headers.append((titles, start))
    start = _first_point(above, first, width, table.separator)
    if columns:
        return _as_named([name.strip() for name in columns.split(",")], headers, start, width)
    for titles, after in headers:
        if layout := _naparis(titles, after):
            return layout
        axes = _named_axes(titles)
        if axes and all(place < width and numeric[place] for place in axes):
            return Layout(titles, after, *axes)
    if len(places := _unnamed_axes(table, start, numeric)) != 2:
        known = f" ({', '.join(headers[0][0])[:200]})" if headers else ""
        raise InputError(
            f"it is unclear which of its {width} columns{known} are x and y; write one point a "
            "row, and give --columns the titles or numbers of x, y and any keys, as in x,y,id"
        )
    return Layout([""] * width, start, places[0], places[1])


def names(title: str, axis: str) -> bool:
    """Whether a column's title is the axis, alone or as in "X (mm)", "pos_x" and "xCoord"."""
    pattern = rf"([a-z]+[ _.])?({axis})(coord|coordinate|pos|[ _.(\[-].*)?"
    return re.fullmatch(pattern, title.lower()) is not None


def place_of(name: str, titles: list[str]) -> int | None:
    """A column by its title, in any case if need be, or by its number from 1."""
    for known, wanted in ((titles, name), ([title.lower() for title in titles], name.lower())):
        if known.count(wanted) == 1:
            return known.index(wanted)
    numbered = re.fullmatch(r"[1-9][0-9]{0,5}", name) and int(name) <= len(titles)
    return int(name) - 1 if numbered else None


def _pattern(row: list[str]) -> tuple[bool, ...]:
    return tuple(map(is_number, row))


def _first_point(above: list[list[str]], first: int, width: int, separator: str) -> int:
    row = above[first - 1] if first else []
    is_title = separator == " " and _WORD.search(" ".join(row))  # such as "NACA 2412" or "E 387"
    if len(row) == width and any(map(is_number, row)) and not is_title:
        first -= 1  # a damaged point, to be reported with its line
    if first < len(above) and [cell.strip() for cell in above[first]] == ["", "0", "1"]:
        first += 1  # pandas' default titles
    return first


def _as_named(
    wanted: list[str], headers: list[tuple[list[str], int]], start: int, width: int
) -> Layout:
    if len(wanted) < 2:
        raise InputError(
            f"--columns {wanted[0]} is not enough: name x, y and any keys, as in x,y,id"
        )
    for titles, after in [*headers, ([""] * width, start)]:
        places = [place for name in wanted if (place := place_of(name, titles)) is not None]
        if len(set(places)) == len(wanted):
            return Layout(titles, after or start, places[0], places[1], tuple(places[2:]))
    known = f"{', '.join(headers[0][0])[:200]}, or " if headers else ""
    raise InputError(
        f"--columns {','.join(wanted)} does not fit: its columns are {known}1 to {width}"
    )


def _naparis(titles: list[str], start: int) -> Layout | None:
    """napari numbers the axes as NumPy does, so the last is x."""
    titles = [re.sub("[ _]", "-", title.lower()) for title in titles]
    axes = sorted((title for title in titles if re.fullmatch(r"axis-\d", title)), reverse=True)
    if len(set(axes)) < 2 or not {"index", "vertex-index"} <= {*titles}:
        return None
    x, y, key = map(titles.index, (*axes[:2], "index"))
    return Layout(titles, start, x, y, (key,))


def _named_axes(header: list[str]) -> tuple[int, int] | None:
    for axes in _AXES:
        x, y = ([i for i, title in enumerate(header) if names(title, axis)] for axis in axes)
        if len(x) > 1 or len(y) > 1:
            x, y = ([i for i in found if len(header[i]) == 1] for found in (x, y))
        if len(x) == len(y) == 1 and x != y:
            return x[0], y[0]
    return None


def _unnamed_axes(table: Table, start: int, numeric: tuple[bool, ...]) -> list[int]:
    """Of more than two numeric columns, those that are neither ids nor counters."""
    places = [place for place, holds_numbers in enumerate(numeric) if holds_numbers]
    if len(places) > 2:
        rows = table.rows(slice(start, None))
        whole = [row for row in rows if len(row) == len(numeric) and is_number(row[places[0]])]
        places = [p for p in places if not _is_bookkeeping([row[p].strip() for row in whole])]
    return places


def _is_bookkeeping(cells: list[str]) -> bool:
    if is_in_runs(Column.of(cells)):
        return True
    if not all(cell.isdecimal() and len(cell) < 18 for cell in cells):
        return False
    counter = np.array([int(cell) for cell in cells])
    return bool(counter[0] <= 1 and ((np.diff(counter) == 1) | (counter[1:] == counter[0])).all())
