"""Finds the faint parts of an object, which a level between the two main tones cuts off.

A translucent rim ends in an edge of its own. A blur or a soft shadow only fades away.
"""

import numpy as np
from PIL import Image, ImageFilter

from gpushape.io.pictures.tones import histogram, otsu

_SIDE = 330  # pixels, at which edges are judged
_REACH = 4  # of those pixels, over which a step is measured
_LEAST_GAIN = 0.035  # of the object's area
_STEEP = 0.75  # the outer edge's slope over the faint part's mean slope; a blur gives 0.5


def has_faint_tones(counts: np.ndarray, level: int, photo: bool) -> bool:
    """A quick look at a histogram. A soft edge has as many pixels below the level as above it."""
    low = otsu(counts[: level + 1])[0]
    below, above = counts[low + 1 : level + 1].sum(), counts[level + 1 : 2 * level - low].sum()
    return bool(below > _LEAST_GAIN * counts[level:].sum() and (photo or below > 2 * above))


def with_faint_rim(
    contrast: np.ndarray, level: int, channels: list[np.ndarray], page: list[int]
) -> tuple[np.ndarray, int] | None:
    """The wider mask and its level, for the contrast [H,W] of `channels` with the page's colour."""
    from scipy import ndimage

    shrink = max(round(contrast.size**0.5 / _SIDE), 1)
    small = np.asarray(Image.fromarray(contrast).reduce(shrink).filter(ImageFilter.BoxBlur(1)))
    low, clear = otsu(histogram(small)[: level + 1])
    if not clear:
        return None
    faint = (small > low) & (small <= level)

    pairs = [(view[_REACH:, ::2].ravel(), view[:-_REACH, ::2].ravel()) for view in (small, small.T)]
    outer, inner = (np.concatenate([pick(*p) for p in pairs]) for pick in (np.minimum, np.maximum))
    crossing = (outer <= low) & (inner > low)
    steps = (inner - outer)[crossing & (inner <= level)]  # across the faint part's own edge
    surrounds = len(steps) / max(int(crossing.sum()), 1)
    if not len(steps):
        return None
    slope, width = np.median(steps) / _REACH, np.count_nonzero(faint) * _REACH / 2 / len(steps)
    if width < _REACH:  # as JPEG smears colour
        return None
    if slope * width / 2 < _STEEP * (np.median(small[faint]) - low) or slope * _REACH < low / 2:
        return None
    tone = [np.median(c[::shrink, ::shrink][faint]) for c in channels]
    if surrounds < 0.9 and _is_shade(np.array(tone), np.array(page)):
        return None

    pieces, count = ndimage.label(contrast > low)
    attached = np.zeros(count + 1, bool)
    attached[pieces[contrast > level]] = True
    return attached[pieces], low


def _is_shade(tone: np.ndarray, page: np.ndarray) -> bool:
    """A sharp shadow has an edge too, but it is the page's colour darkened, and on one side."""
    dimming = (tone + 1) / (page + 1)
    return bool(dimming.max() < 1 and np.ptp(dimming) < 0.08)
