"""Tells the blank line between two outlines from a stray one inside an outline."""

import numpy as np

_SLACK = 2  # how much longer than its longest step a step of the same outline may be


def cut_at_breaks(points: np.ndarray, lines: np.ndarray) -> list[np.ndarray]:
    """Groups the rows of points [P,2] into outlines, given the line [P] that each stood on."""
    spacing = np.diff(lines)
    if len(spacing) == 0:
        return [np.arange(len(points))]
    breaks = np.flatnonzero(spacing > spacing.min()) + 1  # the whole file may be double-spaced
    steps = np.hypot(*np.diff(points.clip(-1e100, 1e100), axis=0).T)  # from each point to the next

    def closes(start: int, end: int, longest: float) -> bool:
        gap = np.hypot(*(points[end - 1] - points[start]))
        return end - start >= 3 and gap <= _SLACK * longest

    starts = [0]
    longest = steps[: breaks[0] - 1].max(initial=0) if len(breaks) else 0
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
