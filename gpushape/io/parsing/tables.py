"""Delimited text as people save it: any usual separator, titles, comments and decimal commas."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.limits import MAX_CELLS, MAX_TEXT_BYTES, check_limit
from gpushape.io.parsing.columns import Column
from gpushape.io.parsing.garbage import collection_paused

# In order of preference: "1,5;2,5" and "1,5 2,5" are pairs with decimal commas.
_SEPARATORS = "\t;| ,"
_BLOCK = 1 << 20  # characters
_NO_ROWS = "it has no rows of x and y as plain numbers"

_NUMBER = re.compile(r"\s*[-+−]?(\d++([.,]\d*+)?|[.,]\d++)([eE][-+]?\d++)?\s*", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?(0|[1-9]\d{0,2}([.,]\d{3})?)")
_BOTH_MARKS = re.compile(r"[-+]?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+")
# "#7,1,2" starts with an id and "#N/A,2" with a spreadsheet's error, so neither is a comment.
_COMMENT = re.compile(r"[#%]++(?![\w/!?]*+[,;\t][-\d\s\"]|N/A|[A-Z/0]++[!?])")


class Table(NamedTuple):
    texts: list[str]  # of the rows, without blank ones and comments
    lines: np.ndarray  # where each row stands, from 1
    comments: list[str]  # those above the rows, where NumPy writes its header
    separator: str

    def rows(self, which: slice) -> list[list[str]]:
        texts = self.texts[which]
        rows = split_rows(texts, self.separator)
        if len(rows) != len(texts):
            raise InputError("a quotation mark is not closed on its line")
        return rows


class Points(NamedTuple):
    xy: np.ndarray  # float64 [P,2]
    lines: np.ndarray  # [P]
    others: dict[int, Column]  # every other column, by its place


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def split_rows(lines: Iterable[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    try:
        with collection_paused():
            return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"it cannot be split into cells: {error}") from None


def tables_in(entry: Entry) -> Iterator[Table]:
    """Block by block, a table whose rows mostly hold two numbers or more. There is at least one."""
    separator, first = "", 1
    with io.TextIOWrapper(entry.open(limit=MAX_TEXT_BYTES), "utf-8-sig") as file:
        while text := file.read(_BLOCK):
            text += (rest := file.readline(_BLOCK))
            check_limit(len(rest), _BLOCK - 1, "characters in one line")
            lines = text.replace("\xa0", " ").splitlines()
            places = [
                place
                for place, line in enumerate(lines)
                if (bare := line.lstrip(' \t;,|"'))
                and not (bare[0] in "#%" and _COMMENT.match(bare))
            ]
            if kept := [lines[place] for place in places]:
                sample = [line[:2000] for line in kept[:: len(kept) // 32 + 1]]
                separator = separator or _find_separator(sample)
                comments = [line.lstrip("#% ") for line in lines[: places[0]]]
                yield Table(kept, np.array(places, np.int32) + first, comments, separator)
            first += len(lines)
    if not separator:
        raise InputError(_NO_ROWS)


def _find_separator(lines: list[str]) -> str:
    scores = {}
    for separator in _SEPARATORS:
        rows = [row for row in split_rows(lines, separator) if len(row) > 1]
        if separator == " ":  # in "1, 2, 3" the commas are no decimal marks
            rows = [[cell for cell in row if not cell.endswith(",")] for row in rows]
        scores[separator] = sum(sum(map(is_number, row)) >= 2 for row in rows)
        grouped = [cell for row in rows for cell in row if _BOTH_MARKS.fullmatch(cell)]
        if grouped and separator != " ":
            raise InputError(f"{grouped[0]} has a thousands separator; save plain numbers")
    if not any(scores.values()):
        raise InputError(_NO_ROWS)
    return max(scores, key=scores.__getitem__)


def read_points(
    first: Table, rest: Iterable[Table], start: int, width: int, x: int, y: int
) -> Points:
    """The rows from `start` on. Those of words alone are passed over; damaged ones are errors."""
    blocks, cells = [], 0
    for table in chain([first], rest):
        check_limit(cells := cells + len(table.texts) * width, MAX_CELLS, "cells")
        given = table, start if table is first else 0, width, x, y
        blocks.append(_read_tidy(*given) or _read_any(*given))
    xy, lines, others = zip(*blocks, strict=True)
    if not sum(map(len, xy)):
        raise InputError(_NO_ROWS)
    # Each column is let go of once it is joined, so that only one is ever held twice.
    columns = {place: Column.cat([block.pop(place) for block in others]) for place in [*others[0]]}
    return Points(np.concatenate(xy), np.concatenate(lines), columns)


def _read_any(table: Table, start: int, width: int, x: int, y: int) -> Points:
    rows = [row + [""] * (width - len(row)) for row in table.rows(slice(start, None))]
    cells = [row[x] for row in rows] + [row[y] for row in rows]
    points = _to_numbers(cells, table.separator).reshape(2, -1).T
    usable = np.isfinite(points).all(1)
    overlong = [i for i, row in enumerate(rows) if "".join(row[width:]).strip()]
    for i in sorted([*np.flatnonzero(~usable).tolist(), *overlong]):
        if any(re.match(r"\W*\d", cell) for cell in (rows[i][x], rows[i][y])):
            line, text = table.lines[start + i], table.texts[start + i]
            raise InputError(f"line {line} is not a point like the others: {text[:60]!r}")
    kept = list(compress(rows, usable))
    others = {p: [row[p].strip() for row in kept] for p in range(width) if p not in (x, y)}
    if table.separator == ";" or "," in "".join(cells):  # so that filters find numbers there
        others = {
            p: [c.replace(",", ".") if is_number(c) else c for c in others[p]] for p in others
        }
    columns = {place: Column.of(cells) for place, cells in others.items()}
    return Points(points[usable], table.lines[start:][usable], columns)


def _read_tidy(table: Table, start: int, width: int, x: int, y: int) -> Points | None:
    """The same through NumPy's parser, which is several times as fast but takes only plain rows."""
    if table.separator == ";" or start >= len(table.texts):  # there, 1.000 may be a thousand
        return None
    types = [(str(p), float if p in (x, y) else object) for p in range(width)]
    delimiter = table.separator.strip(" ") or None
    try:
        read = np.loadtxt(table.texts[start:], types, None, delimiter, ndmin=1, quotechar='"')
    except ValueError:
        return None
    points = np.stack([read[str(x)], read[str(y)]], 1)
    if len(read) != len(table.texts) - start or not np.isfinite(points).all():
        return None
    others = {p: Column.of(read[str(p)]) for p in range(width) if p not in (x, y)}
    return Points(points, table.lines[start:], others)


def _to_numbers(cells: Sequence[str], separator: str) -> np.ndarray:
    """Converts cells to float64, with NaN for those that hold no number."""
    if separator == ";" or "," in "".join(cells):
        numbers = [cell.strip() for cell in cells if is_number(cell)]
        marked = [number for number in numbers if "," in number or "." in number]
        if 0 < len(marked) < len(numbers) and all(map(_THOUSANDS.fullmatch, numbers)):
            raise InputError(
                f"{marked[0]} may have a decimal mark or a thousands separator; save the numbers "
                "with a fixed count of decimals and no thousands separators"
            )
        if "." not in "".join(marked):
            cells = [cell.replace(",", ".") for cell in cells]
    try:
        return np.array(cells, np.float64)
    except ValueError:
        plain = (cell if is_number(cell) and "," not in cell else "nan" for cell in cells)
        return np.array([cell.replace("−", "-") for cell in plain], np.float64)
