"""Which rows of a table of points make one outline."""

import math
import re
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from gpushape.errors import InputError
from gpushape.io.parsing.tables import is_number

Column = tuple[str, list[str]]  # a title, which may be empty, and a cell for each row

_ID = re.compile(r"(^|[\W_])(id|name)$|^(shape|outline|contour|polygon|object|specimen|file|image)")
_SLACK = 2  # how much longer than its longest step a step of the same outline may be


def group_rows(
    points: np.ndarray, lines: np.ndarray, columns: list[Column]
) -> tuple[Sequence[str | None], list[np.ndarray]]:
    """Each outline's key and rows: by the other columns if they tell, else by blank lines.

    `points` is [P,2], and `lines` [P] has the line that each stood on.
    """
    named = [_fill_down(cells) for title, cells in columns if _ID.search(title.lower())]
    telling = [cells for cells in named if any(cells) and 2 * _runs(cells) <= len(cells)]
    telling += [c for _, c in columns if c not in telling and _follows_outlines(c, points)]
    if not telling:
        groups = _cut_at_breaks(points, lines)
        if len(groups) == 1:
            _refuse_scattered_ids(named, columns)
        elif all(_leads_on(points[a], points[b]) for a, b in pairwise(groups)):
            raise InputError(
                f"it is unclear whether a new outline starts on line {lines[groups[1][0]]}; "
                "remove the blank line above it, or add an id column"
            )
        return [None] * len(groups), groups

    keys = telling[0]
    if len(telling) > 1:  # the first column that tells all outlines apart, or all of them together
        joined = list(map("/".join, zip(*telling, strict=True)))
        keys = next((cells for cells in telling if len(set(cells)) == len(set(joined))), joined)
    runs: dict[str, list[np.ndarray]] = {}
    end = 0
    for key, run in groupby(keys):
        runs.setdefault(key, []).append(np.arange(end, end := end + len(list(run))))
    return list(runs), list(map(np.concatenate, runs.values()))


def is_in_runs(cells: list[str]) -> bool:
    """Whether each value fills one run of rows, long enough on average for an outline."""
    return _runs(cells) == len(set(cells)) <= (len(cells) + 1) / 3


def _runs(cells: list[str]) -> int:
    return sum(1 for _ in groupby(cells))


def _fill_down(cells: list[str]) -> list[str]:
    """Spreadsheets write a merged cell's value in its first row only."""
    last = ""
    return [(last := cell or last) for cell in cells] if "" in cells else cells


def _follows_outlines(cells: list[str], points: np.ndarray) -> bool:
    """Whether a column changes where outlines end, unlike a note or the name of a side."""
    if "" in cells or not is_in_runs(cells):
        return False
    changes = np.array([False, *map(str.__ne__, cells, cells[1:])])
    outlines = _cut_at_breaks(points, np.cumsum(1 + changes))
    return len(outlines) - 1 > changes.sum() / 2


def _leads_on(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a piece closes badly, and stepping on to the next is shorter than closing either."""
    closings = [math.dist(piece[0], piece[-1]) for piece in (before, after)]
    steps = [max(map(math.dist, piece, piece[1:]), default=math.inf) for piece in (before, after)]
    badly = any(closing > 1.5 * step for closing, step in zip(closings, steps, strict=True))
    return badly and math.dist(before[-1], after[0]) < min(closings)


def _refuse_scattered_ids(named: list[list[str]], columns: list[Column]) -> None:
    repeated = any(1 < len(set(cells)) <= len(cells) / 2 for cells in named)
    words = (cells for title, cells in columns if not title and not is_number(cells[0]))
    if repeated or any(len(set(cells)) > 2 for cells in words):
        raise InputError(
            "a column seems to hold ids, but it changes from row to row; "
            "keep each outline's rows together, under a header such as id,x,y"
        )


def _cut_at_breaks(points: np.ndarray, lines: np.ndarray) -> list[np.ndarray]:
    """Tells a blank line between two outlines from a stray one, by whether the pieces close."""
    spacing = np.diff(lines)
    if len(spacing) == 0:
        return [np.arange(len(points))]
    wide = spacing > spacing.min()  # the whole file may be double-spaced
    breaks = (np.flatnonzero(wide) + 1).tolist()
    steps = np.hypot(*np.diff(points.clip(-1e100, 1e100), axis=0).T)  # from each point to the next

    def closes(start: int, end: int, longest: float) -> bool:
        gap = np.hypot(*(points[end - 1] - points[start]))
        return end - start >= 3 and gap <= _SLACK * longest

    starts = [0]
    longest = steps[: breaks[0] - 1].max(initial=0) if breaks else 0
    for at, end in zip(breaks, [*breaks[1:], len(points)], strict=False):
        following = steps[at : end - 1].max(initial=0)
        both_close = closes(starts[-1], at, longest) and closes(at, end, following)
        leaps = at - starts[-1] >= 3 and steps[at - 1] > _SLACK * max(longest, following)
        if both_close or leaps or closes(starts[-1], at, 0):
            starts.append(at)
            longest = following
        else:
            longest = max(longest, steps[at - 1], following)
    return np.split(np.arange(len(points)), starts[1:])
