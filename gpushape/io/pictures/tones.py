"""What the grey levels of a picture [H,W] say about where to cut it."""

import math
from typing import Any

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.pictures.polarity import border

_MIN_CONTRAST = 8  # grey levels between object and background
NEARLY_WHITE = 240
_THUMBNAIL = 64  # pixels a side, at which noise is gone and things are not
_THIN = 3  # pixels of a stroke for each of its edge
_MIN_SEPARATION = 4.5  # background deviations between them; cutting pure noise gives under 4


def two_levels(values: np.ndarray) -> tuple[np.ndarray, Any, Any] | None:
    """Where the higher value lies, and both values; None if there are more than two."""
    signed = values.view(np.int8) if values.dtype == np.uint8 else None
    if signed is not None and signed.min() == -1 and signed.max() <= 0:  # a mask as most are saved
        return signed < 0, 0, 255
    high = values.max().item()
    upper = values == high
    count = np.count_nonzero(upper)
    if 0 < high < math.inf and count == np.count_nonzero(values):  # the usual case: the rest is 0
        return upper, 0, high
    low = values.min().item()
    if not math.isfinite(high - low):
        raise InputError("some pixels are NaN or infinite")
    return (upper, low, high) if count + np.count_nonzero(values == low) >= values.size else None


def may_be_busy(counts: np.ndarray, level: int) -> bool:
    """A quick look at the histogram of a contrast."""
    return bool(counts[level // 3 : level + 1].sum() > 0.1 * counts[: level + 1].sum())


def is_busy(contrast: np.ndarray, light: np.ndarray) -> bool:
    """Whether a cut's background has things in it too, and not just noise or a gradient."""
    shrink = max(min(contrast.shape) // _THUMBNAIL, 2)
    small = np.asarray(Image.fromarray(contrast).reduce(shrink)).astype(np.int16)
    share = np.asarray(Image.fromarray(light.view(np.uint8) * 255).reduce(shrink))
    sides = [side for side in (share == 0, share == 255) if side.any()]
    if len(sides) < 2:
        return False
    page, thing = sorted(sides, key=lambda side: small[side].mean())
    gap = small[thing].mean() - small[page].mean()
    if np.quantile(small[page], 0.9) < 0.27 * gap:
        return False
    steps = np.abs(np.diff(small, axis=0))[page[1:] & page[:-1]]
    return bool(border(thing).mean() > 0.1 or (steps > 0.05 * gap).sum() > 0.1 * len(steps))


def has_two_tones(grey: np.ndarray, mask: np.ndarray) -> bool:
    """Whether uint8 values are even inside the mask and outside, as in a drawing and not a photo.

    Thin strokes are nearly all edge, so they need not be. Black and white may be noisy.
    """
    rows = slice(None, None, min(len(grey) // _THUMBNAIL + 1, 5))  # a sample tells as much
    picture = Image.fromarray(grey[rows])
    inside = np.array(picture.histogram(Image.fromarray(mask[rows].view(np.uint8))))
    sides = inside, np.array(picture.histogram()) - inside
    peaks = [int(side.argmax()) for side in sides]
    slack = 12 if abs(peaks[0] - peaks[1]) >= NEARLY_WHITE else 2
    even = [
        side[max(peak - slack, 0) : peak + slack + 1].sum() >= 0.65 * side.sum()
        for side, peak in zip(sides, peaks, strict=True)
    ]
    if even[0] == even[1]:
        return all(even)
    edges = np.count_nonzero(mask[1:] ^ mask[:-1]) + np.count_nonzero(mask[:, 1:] ^ mask[:, :-1])
    return bool(np.count_nonzero(~mask if even[0] else mask) <= _THIN * edges)


def is_drawing(contrast: np.ndarray, faint: int) -> bool:
    """Flat tones, hardly any of them `faint` or less, as the bands of a gradient would be."""
    shaded = np.count_nonzero(contrast)
    hazy = shaded - np.count_nonzero(contrast > faint)
    return bool(50 * hazy <= shaded) and is_flat(contrast)


def is_flat(values: np.ndarray) -> bool:
    """Whether the levels between 0 and the top fill regions, unlike soft edges and noise."""
    pixels, width = values.ravel(), values.shape[1]
    here, below = pixels[:-width], pixels[width:]
    between = (here > 0) & (here < values.max())
    level = between & (here == below) & (here == pixels[1 : len(here) + 1])
    return bool(2 * np.count_nonzero(level) >= np.count_nonzero(between))


def histogram(values: np.ndarray) -> np.ndarray:
    return np.array(Image.fromarray(values).histogram(), np.float64)


def otsu(counts: np.ndarray) -> tuple[int, bool]:
    """Otsu's level for a histogram, and whether what lies above it is clear of what lies below."""
    levels = np.arange(len(counts), dtype=np.float64)
    below, total, squares = np.cumsum([counts, counts * levels, counts * levels**2], axis=1)
    above = below[-1] - below
    low_mean, high_mean = total / below.clip(1), (total[-1] - total) / above.clip(1)
    merit = below * above * (high_mean - low_mean) ** 2
    best = np.flatnonzero(merit == merit.max())
    level = int(best[len(best) // 2])  # the middle of a gap in the histogram
    deviation = np.sqrt(max(squares[level] / max(below[level], 1) - low_mean[level] ** 2, 0))
    gap = high_mean[level] - low_mean[level]
    return level, bool(gap >= max(_MIN_CONTRAST, _MIN_SEPARATION * deviation))
