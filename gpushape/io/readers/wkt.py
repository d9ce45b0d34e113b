"""CSV with a geometry a row, as geopandas, QGIS and PostGIS write it."""

import io
import re
from collections import deque
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from itertools import islice, takewhile
from types import ModuleType

from gpushape.errors import InputError
from gpushape.io.containers.gzipped import is_gzipped
from gpushape.io.entries import Entry
from gpushape.io.ids import are_ids
from gpushape.io.items import Item
from gpushape.io.limits import MAX_RECORD_BYTES, check_limit
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.io.parsing import geometries
from gpushape.options import ReadOptions

Row = dict[str, str]  # its cells that are not empty, as text, so that codes keep their spelling

_POLYGON = re.compile(r"POLYGON ?Z?M? ?\(\s*\(|\b01(?:03|06)0000[02]0[0-9A-F]{80,}", re.IGNORECASE)
_NO_SEPARATORS = re.compile(r'"[^"]*"?|SRID=\d+;|\([-+\d .,()e]*')
_MARKS = ("(", "0103000", "0106000")  # which are quicker to rule out
_HEAD_BYTES = 8 << 10
_PROBED_ROWS = 64
_EXCESS = ""  # the key of cells that have no column


def recognises(entry: Entry) -> bool:
    head = _head(entry)
    return any(mark in head for mark in _MARKS) and _POLYGON.search(head) is not None


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    if is_gzipped(entry.location):  # only the checksum at its end vouches for the rows
        with entry.open() as file:
            deque(iter(partial(file.read, 1 << 20), b""), maxlen=0)
    first = list(islice(_rows(entry), _PROBED_ROWS))
    column, key = _geometry_column(first, options.columns), options.id_field or "id"
    crs = geometries.guess_crs_of((row.get(column) for row in first), options)
    has_ids = are_ids((row.get(key) for row in _rows(entry)), options.id_field)

    def records() -> Iterator[tuple[int, str, str | None, Row]]:
        for number, row in enumerate(_rows(entry)):
            id, size = (
                f"{entry.name}#{row[key] if has_ids else number}",
                sum(map(len, row.values())),
            )
            yield size, id, row.pop(column, None), row

    return in_parcels(partial(_items, crs=crs, options=options), records())


def _items(
    id: str, cell: str | None, row: Row, crs: str | None, options: ReadOptions
) -> Iterator[Item]:
    if _EXCESS in row:
        raise InputError("it has more cells than there are columns; put quotation marks round WKT")
    return geometries.cell_items(id, cell, row, crs, options)


def _head(entry: Entry) -> str:
    with entry.open() as file:
        return file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")


def _rows(entry: Entry) -> Iterator[Row]:
    """The fullest row above the first geometry has the titles, or else columns are numbered."""
    early = islice(_cells(entry), _PROBED_ROWS)
    above = list(takewhile(lambda row: not any(map(geometries.is_geometry, row)), early))
    titles = max(above, key=lambda row: sum(map(bool, row)), default=None)
    start = above.index(titles) + 1 if titles else 0
    titles = titles or [str(n + 1) for n in range(len(next(_cells(entry), ())))]
    if len(set(titles) - {""}) < len(titles) - titles.count(""):
        raise InputError("several of its columns have one name")
    for cells in islice(_cells(entry), start, None):
        row = {title: cell for title, cell in zip(titles, cells, strict=False) if title and cell}
        excess = "".join(cells[len(titles) :])
        yield row | {_EXCESS: excess} if excess else row


def _cells(entry: Entry) -> Iterator[list[str]]:
    """Of each row that is not blank."""
    bare = _NO_SEPARATORS.sub("", _head(entry))
    separator = max("\t;|,", key=lambda mark: sum(mark in line for line in bare.splitlines()))
    csv = _own_csv()
    with io.TextIOWrapper(entry.open(), "utf-8-sig", newline="") as text:
        lines = map(_whole, iter(partial(text.readline, MAX_RECORD_BYTES + 1), ""))
        try:
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            yield from filter(any, ([cell.strip() for cell in row] for row in rows))
        except csv.Error as error:
            raise InputError(
                f"line {rows.line_num:,} cannot be split into cells: {error}"
            ) from None


@cache
def _own_csv() -> ModuleType:
    """A second instance of csv's parser, as its limit on a cell is shared by all who import it."""
    spec = find_spec("_csv")
    assert spec and spec.loader
    spec.loader.exec_module(csv := module_from_spec(spec))
    csv.field_size_limit(MAX_RECORD_BYTES)
    return csv


def _whole(line: str) -> str:
    check_limit(len(line), MAX_RECORD_BYTES, "characters in one line")
    return line


def _geometry_column(rows: list[Row], chosen: str | None) -> str:
    cells = (pair for row in rows for pair in row.items() if pair[0] != _EXCESS)
    found = {name: None for name, cell in cells if _POLYGON.search(cell[:200])}
    if chosen in found or (len(found) == 1 and not chosen):
        return chosen or next(iter(found))
    if not found:
        raise InputError(f"none of its first {_PROBED_ROWS} rows has a polygon under a title")
    raise InputError(f"its polygons are in {', '.join(found)}; choose one column with --columns")
