"""Which rows of a table of points make one outline."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.limits import MAX_OUTLINES, check_limit
from gpushape.io.parsing.columns import Column
from gpushape.io.parsing.tables import Points, is_number

_ID = re.compile(r"(^|[\W_])(id|name)$|^(shape|outline|contour|polygon|object|specimen|file|image)")
_SLACK = 2  # how much longer than its longest step a step of the same outline may be
_BLOCK = 1 << 20  # rows


class Groups(NamedTuple):
    starts: np.ndarray  # [G]: the first row of each outline
    keys: Sequence[str | None]
    order: np.ndarray | None = None  # of the rows, if those of an outline had to be gathered


def group_rows(
    points: Points, titles: list[str], chosen: Sequence[int] = (), also: Sequence[int] = ()
) -> Groups:
    """By the `chosen` columns; or by those that tell outlines apart, and by blank lines."""
    path, columns = _Path(points.xy), points.others
    named = {
        place: column.filled_down()
        for place, column in columns.items()
        if place in (chosen or also) or (not chosen and _ID.search(titles[place].lower()))
    }
    if chosen:
        return _by_keys(path, points.lines, [named[place] for place in chosen], [])
    ids = [p for p, c in named.items() if c.values[-1] and 2 * len(c.starts) <= c.rows]
    others = [c for place, c in columns.items() if place not in ids and _follows_outlines(c, path)]
    if ids or others:
        return _by_keys(path, points.lines, [named[place] for place in ids], others)

    starts = path.cut_at_breaks(_breaks(points.lines))
    if len(starts) == 1:
        _refuse_scattered_ids(named, columns, titles)
    elif all(starmap(_leads_on, pairwise(points.xy[a:b] for a, b in pairwise([*starts, None])))):
        raise InputError(
            f"it is unclear whether a new outline starts on line {points.lines[starts[1]]}; "
            "remove the blank line above it, or add an id column"
        )
    return Groups(starts, [None] * len(starts))


def is_in_runs(column: Column) -> bool:
    """Whether each value fills one run of rows, long enough on average for an outline."""
    return (column.rows + 1) / 3 >= len(column.starts) == column.distinct()


class _Path:
    """All the points [P,2], as one walk."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.steps = points, np.zeros(len(points))  # from each point to the next
        for start in range(0, len(points), _BLOCK):
            block = np.diff(points[start : start + _BLOCK + 1].clip(-1e100, 1e100), axis=0)
            self.steps[start : start + len(block)] = np.hypot(*block.T)

    def pieces(self, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The longest step of each piece, and the gap between its ends, or inf if it is no ring."""
        last = np.append(starts[1:], len(self.points)) - 1
        longest = np.maximum.reduceat(self.steps, np.stack([starts, last], 1).ravel())[::2]
        gaps = np.hypot(*(self.points[last] / 2 - self.points[starts] / 2).T) * 2
        return longest * (last > starts), np.where(last - starts >= 2, gaps, np.inf)

    def ends_outlines(self, starts: np.ndarray) -> np.ndarray:
        """[G-1]: whether the pieces on both sides of each cut close, or lie far apart."""
        longest, gaps = self.pieces(starts)
        closes = gaps <= _SLACK * longest
        leaps = self.steps[starts[1:] - 1] > _SLACK * np.maximum(longest[:-1], longest[1:])
        return (closes[:-1] & closes[1:]) | (leaps & (gaps[:-1] < np.inf)) | (gaps[:-1] == 0)

    def cut_at_breaks(self, breaks: np.ndarray) -> np.ndarray:
        """Tells a blank line between two outlines from a stray one, by whether the pieces close."""
        starts = np.append(0, breaks)
        if not len(breaks) or self.ends_outlines(starts).all():
            return starts
        (longest, *steps), (_, *gaps) = (measure.tolist() for measure in self.pieces(starts))
        kept = [0]
        for at, following, next_gap in zip(breaks.tolist(), steps, gaps, strict=True):
            gap, step = math.dist(self.points[at - 1], self.points[kept[-1]]), self.steps[at - 1]
            both_close = gap <= _SLACK * longest and next_gap <= _SLACK * following
            leaps = step > _SLACK * max(longest, following)
            if at - kept[-1] >= 3 and (both_close or leaps or not gap):
                kept.append(at)
                longest = following
            else:
                longest = max(longest, step, following)
        return np.array(kept)


def _by_keys(path: _Path, lines: np.ndarray, ids: list[Column], others: list[Column]) -> Groups:
    """A key that comes back begins another outline, unless it is an id in open pieces."""
    columns = ids + others
    starts = np.unique(np.concatenate([column.starts for column in columns]))
    if ids and others:  # a slip in one cell of another column does not end an outline
        long = np.diff(starts, append=len(lines)) >= 3
        sure = [starts[1:][long[:-1] & long[1:]], *(column.starts for column in ids)]
        starts = np.unique(np.concatenate(sure))
    check_limit(len(starts), MAX_OUTLINES, "outlines")
    if len(breaks := np.setdiff1d(_breaks(lines), starts)):
        finer = np.union1d(starts, breaks)
        longest, gaps = path.pieces(finer)
        rings = (gaps <= _SLACK * longest) & (np.diff(finer, append=len(lines)) > 3)
        starts = np.union1d(starts, finer[1:][rings[:-1] & rings[1:]])

    cells = [column.at(starts) for column in columns]
    keys = joined = list(map("/".join, zip(*cells, strict=True)))
    if len(cells) > 1:  # the first column that tells all outlines apart, or all of them together
        keys = next((c for c in cells if len(set(c)) == len(set(joined))), joined)
    if not ids or len(set(keys)) == len(keys):
        return Groups(starts, keys)

    longest, gaps = path.pieces(starts)
    unclosed = {key for key, bad in zip(keys, gaps > _SLACK * longest, strict=True) if bad}
    numbers: dict[str | int, int] = {}
    owners = [
        numbers.setdefault(k if k in unclosed else n, len(numbers)) for n, k in enumerate(keys)
    ]
    rows = np.repeat(np.array(owners, np.int32), np.diff(starts, append=len(lines)))
    sizes = np.bincount(rows)
    names = [keys[key] if isinstance(key, int) else key for key in numbers]
    return Groups(sizes.cumsum() - sizes, names, rows.argsort(kind="stable"))


def _breaks(lines: np.ndarray) -> np.ndarray:
    """The rows that follow a blank line. The whole file may be double-spaced."""
    spacing = np.diff(lines)
    breaks = np.flatnonzero(spacing > spacing.min(initial=2**30)) + 1
    check_limit(len(breaks), MAX_OUTLINES, "outlines")
    return breaks


def _follows_outlines(column: Column, path: _Path) -> bool:
    """Whether a column changes where outlines end, unlike a note or the name of a side."""
    if not 1 < len(column.starts) <= (column.rows + 1) / 3 or column.has_gaps:
        return False
    share = path.ends_outlines(column.starts).mean()
    return bool(share > 0.5 and (share > 0.9 or is_in_runs(column)))


def _leads_on(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a piece closes badly, and stepping on to the next is shorter than closing either."""
    closings = [math.dist(piece[0], piece[-1]) for piece in (before, after)]
    steps = [max(map(math.dist, piece, piece[1:]), default=math.inf) for piece in (before, after)]
    badly = any(closing > 1.5 * step for closing, step in zip(closings, steps, strict=True))
    return badly and math.dist(before[-1], after[0]) < min(closings)


def _refuse_scattered_ids(
    named: dict[int, Column], columns: dict[int, Column], titles: list[str]
) -> None:
    repeated = any(1 < column.distinct() <= column.rows / 2 for column in named.values())
    words = (c for place, c in columns.items() if not titles[place] and not is_number(c.values[0]))
    if repeated or any(column.distinct() > 2 for column in words):
        raise InputError(
            "a column seems to hold ids, but it changes from row to row; keep each outline's rows "
            "together, or give --columns the titles or numbers of x, y and the ids, as in x,y,id"
        )
