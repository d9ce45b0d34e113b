"""Delimited text as people save it: any usual separator, titles, comments and decimal commas."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.garbage import collection_paused

# In order of preference: "1,5;2,5" and "1,5 2,5" are pairs with decimal commas.
_SEPARATORS = "\t;| ,"

_NUMBER = re.compile(r"\s*[-+−]?(\d++([.,]\d*+)?|[.,]\d++)([eE][-+]?\d++)?\s*", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?(0|[1-9]\d{0,2}([.,]\d{3})?)")
_BOTH_MARKS = re.compile(r"[-+]?\d{1,3}((,\d{3})+\.|(\.\d{3})+,)\d+")
# "#7,1,2" starts with an id and "#N/A,2" with a spreadsheet's error, so neither is a comment.
_COMMENT = re.compile(r"[#%]++(?![\w/!?]*+[,;\t][-\d\s\"]|N/A|[A-Z/0]++[!?])")


class Table(NamedTuple):
    rows: list[list[str]]  # without blank rows and comments
    lines: list[int]  # of each row, from 1
    comments: list[list[str]]  # those above the rows, where NumPy writes its header
    separator: str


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


def parse_numeric(text: str) -> Table:
    """Splits a table whose rows mostly hold two numbers or more."""
    lines = text.replace("\xa0", " ").splitlines()
    numbers = [
        number
        for number, line in enumerate(lines, 1)
        if (bare := line.lstrip(' \t;,|"')) and not (bare[0] in "#%" and _COMMENT.match(bare))
    ]
    kept = [lines[number - 1] for number in numbers]
    sample = [line[:2000] for line in kept[:: len(kept) // 32 + 1]]
    separator = _find_separator(sample)
    rows = split_rows(kept, separator)
    if len(rows) != len(kept):
        raise InputError("a quotation mark is not closed on its line")
    comments = [line.lstrip("#% ") for line in lines[: numbers[0] - 1]]
    return Table(rows, numbers, split_rows(comments, separator), separator)


def _find_separator(lines: list[str]) -> str:
    scores = {}
    for separator in _SEPARATORS:
        rows = [row for row in split_rows(lines, separator) if len(row) > 1]
        scores[separator] = sum(sum(map(is_number, row)) >= 2 for row in rows)
        grouped = [cell for row in rows for cell in row if _BOTH_MARKS.fullmatch(cell)]
        if grouped and separator != " ":
            raise InputError(f"{grouped[0]} has a thousands separator; save plain numbers")
    if not any(scores.values()):
        raise InputError("it has no rows of x and y as plain numbers")
    return max(scores, key=scores.__getitem__)


def to_numbers(cells: Sequence[str], separator: str) -> np.ndarray:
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
