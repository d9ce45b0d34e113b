"""CSV with a geometry a row, as geopandas, QGIS and PostGIS write it."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.ids import are_ids
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.io.parsing import arrow, geometries
from gpushape.io.parsing.tables import split_rows
from gpushape.options import ReadOptions

_POLYGON = re.compile(
    r"(?:MULTI)?POLYGON ?Z?M? ?\(\s*\([-+\d\s.,()e]*|\b01(?:03|06)0000[02]0[0-9A-F]{80,}",
    re.IGNORECASE,
)
_MARKS = ("(", "0103000", "0106000")  # which are quicker to rule out
_HEAD_BYTES = 8 << 10
_BLOCK_BYTES = 8 << 20  # a row must fit in one


def recognises(entry: Entry) -> bool:
    head = _head(entry)
    return any(mark in head for mark in _MARKS) and _POLYGON.search(head) is not None


def parcels(entry: Entry, options: ReadOptions) -> Iterator[Parcel]:
    key = options.id_field or "id"
    keys = (row.get(key) for row in chain.from_iterable(_blocks(entry)))
    has_ids = are_ids(keys, options.id_field)
    column, crs, start = "", None, 0
    for rows in _blocks(entry):
        if not column:
            column = _geometry_column(rows, options.columns)
            crs = geometries.guess_crs_of((row.get(column) for row in rows[:1024]), options)
        records = []
        for number, row in enumerate(rows, start):
            id, cell = f"{entry.name}#{row[key] if has_ids else number}", row.pop(column, None)
            records.append((len(cell or ""), id, cell, row, crs, options))
        yield from in_parcels(geometries.cell_items, records)
        start += len(rows)


def _head(entry: Entry) -> str:
    with entry.open() as file:
        return file.read(_HEAD_BYTES).decode("utf-8-sig", "replace")


def _blocks(entry: Entry) -> Iterator[list[dict[str, str]]]:
    """Each row's cells that are not empty, as text, so that codes keep their spelling."""
    import pyarrow as pa
    from pyarrow import csv

    line = _head(entry).lstrip("\r\n").splitlines()[0]
    bare = _POLYGON.sub("", line)
    separator = max("\t,;|", key=bare.count)
    [first] = split_rows([bare], separator)
    has_titles = bare == line
    titles = first if has_titles else [str(n + 1) for n in range(max(len(first), 1))]
    if len(set(titles) - {""}) < len(titles) - titles.count(""):
        raise InputError("several of its columns have one name")
    names = [*map(str, range(len(titles)))]
    with entry.open() as file, arrow.arrow_faults():
        for batch in csv.open_csv(
            file,
            csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                column_names=names,
                skip_rows_after_names=int(has_titles),
            ),
            csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ):
            rows = zip(*(column.to_pylist() for column in batch.columns), strict=True)
            filled = ({t: c for t, c in zip(titles, row, strict=True) if t and c} for row in rows)
            yield [*filter(None, filled)]


def _geometry_column(rows: list[dict[str, Any]], chosen: str | None) -> str:
    found = {name: None for row in rows[:64] for name, c in row.items() if _POLYGON.search(c[:200])}
    if chosen in found or (len(found) == 1 and not chosen):
        return chosen or next(iter(found))
    if not found:
        raise InputError("none of its columns holds polygons; put quotation marks round WKT")
    raise InputError(f"its polygons are in {', '.join(found)}; choose one column with --columns")
