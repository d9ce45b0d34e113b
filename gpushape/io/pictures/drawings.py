"""Drawings in ink: a line stands for the object that it encloses, and hatching is not its shape."""

import numpy as np

# How many times as much edge a drawing has as its outline. A bare ring has twice as much.
BARE, MARKED, HATCHED = 0, 2.1, 6

_THIN = 0.03  # a line's width, as a share of the side of a square of the area that it encloses
_ROWS = 32  # at which a picture is sampled


def may_be_hatched(mask: np.ndarray) -> bool:
    """A quick look for rows that cross many strokes."""
    rows = mask[:: len(mask) // _ROWS + 1]
    return bool(np.count_nonzero(rows[:, 1:] != rows[:, :-1]) >= 8 * _ROWS)


def filled_in(mask: np.ndarray, least: float) -> np.ndarray | None:
    """The mask with the inside of each drawing set, or None if none has so much edge."""
    from scipy import ndimage

    paper, count = ndimage.label(np.pad(~mask, 1, constant_values=True))
    if count < 2:
        return None
    enclosed = paper[1:-1, 1:-1] != 1
    bodies, count = ndimage.label(enclosed, structure=np.ones((3, 3)))

    def areas(pixels: np.ndarray) -> np.ndarray:
        return np.bincount(bodies[pixels], minlength=count + 1)

    def lengths(pixels: np.ndarray) -> np.ndarray:
        """Of the edges that face up or left, which is half of them."""
        return areas(pixels & ~np.roll(pixels, 1, 0)) + areas(pixels & ~np.roll(pixels, 1, 1))

    ink, area, strokes = areas(mask), areas(enclosed), lengths(mask)
    drawn = (ink < _THIN * np.sqrt(area) * strokes) & (ink < 0.8 * area)
    drawn &= strokes > least * lengths(enclosed)
    return mask | drawn[bodies] if area[drawn].sum() > area.sum() / 10 else None
