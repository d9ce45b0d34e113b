"""Rows of two numbers that are no points: counts, totals, and marks for a missing value."""

import math

import numpy as np

from gpushape.errors import InputError
from gpushape.io.parsing.tables import Points

_FEWEST = 8  # points: with fewer, any of them may stand out
_FAR = 2  # times the size of all the rest


def without_counts(points: Points) -> Points:
    """Drops a first row that counts the others.

    Two counts are those of Lednicer's airfoils, whose surfaces both run from the nose.
    """
    xy, lines, others = points
    if others or len(xy) <= _FEWEST or (xy[0] % 1).any():
        return points
    (first, second), rest = xy[0].tolist(), len(xy) - 1
    if first + second == rest and 2 < first < rest - 2 and (xy[1] == xy[int(first) + 1]).all():
        order = np.r_[int(first) : 0 : -1, int(first) + 1 : len(xy)]
        return Points(xy[order], np.arange(rest) + lines[1], others)
    if first == rest and second in (0, 1, 2) and _starts_with_leap(xy):
        return Points(xy[1:], lines[1:], others)
    return points


def refuse_stray(outline: np.ndarray, lines: np.ndarray) -> None:
    if len(outline) < _FEWEST:
        return
    offsets = np.abs(outline - outline.sum(0) / len(outline))
    row = int(offsets.argmax()) // 2
    if offsets[row].max() < 4 * offsets.sum() / offsets.size:  # the usual case, quickly
        return
    rest = np.delete(outline, row, axis=0)
    low, high = rest.min(0), rest.max(0)
    if math.dist(outline[row], outline[row].clip(low, high)) > _FAR * math.dist(low, high):
        x, y = outline[row]
        raise InputError(
            f"line {lines[row]} ({x:g}, {y:g}) lies far from all other points; "
            "delete it, or write it twice if it is a vertex"
        )


def _starts_with_leap(points: np.ndarray) -> bool:
    steps = np.hypot(*np.diff(points[:1000].clip(-1e100, 1e100), axis=0).T)
    return bool(steps[0] > 2 * steps[1:].max())
