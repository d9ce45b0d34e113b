"""What the grey levels of a picture [H,W] say about where to cut it."""

import numpy as np
from PIL import Image

from gpushape.io.pictures.polarity import border

_MIN_CONTRAST = 8  # grey levels between object and background
_NEARLY_WHITE = 240
_THIN = 3  # pixels of a stroke for each of its edge
_MIN_SEPARATION = 4.5  # background deviations between them; cutting pure noise gives under 4


def is_label_image(values: np.ndarray) -> bool:
    """Flat regions and zeros, unless they look more like a picture of one thing."""
    top = values.max()
    if values.min() > 0 or (values.dtype.kind == "f" and (values % 1).any()):
        return False
    if top >= 64:
        rim = border(values)
        on_a_page = 2 * np.count_nonzero(rim == top) > len(rim) or 64 <= rim.min() == rim.max()
        on_near_black = rim.max() <= top / 4 and 4 * np.count_nonzero(rim) > len(rim)
        mostly_white = top == 255 and 2 * np.count_nonzero(values == top) > np.count_nonzero(values)
        if on_a_page or on_near_black or mostly_white:
            return False
    return _is_flat(values)


def has_distinct_labels(values: np.ndarray) -> bool:
    """Whether a label image's values each fill a region, unlike the ringing round one object."""
    here, labels = values[:-1, :-1], np.unique(values[values > 0])
    if len(labels) < 2 or (values.dtype == np.uint8 and labels[0] >= _NEARLY_WHITE):
        return False
    filling = np.unique(here[(here > 0) & (here == values[1:, :-1]) & (here == values[:-1, 1:])])
    rim = labels[-1] == 255 and labels[-2] < 64  # Pascal VOC draws it thin, to be ignored
    return bool(len(np.union1d(filling, labels[-1:]) if rim else filling) >= 0.8 * len(labels))


def has_two_tones(grey: np.ndarray, mask: np.ndarray) -> bool:
    """Whether uint8 values are even inside the mask and outside, as in a drawing and not a photo.

    Thin strokes are nearly all edge, so they need not be. Black and white may be noisy.
    """
    picture = Image.fromarray(grey)
    inside = np.array(picture.histogram(Image.fromarray(mask.view(np.uint8))))
    sides = inside, np.array(picture.histogram()) - inside
    peaks = [int(side.argmax()) for side in sides]
    slack = 12 if abs(peaks[0] - peaks[1]) >= _NEARLY_WHITE else 2
    even = [
        side[max(peak - slack, 0) : peak + slack + 1].sum() >= 0.65 * side.sum()
        for side, peak in zip(sides, peaks, strict=True)
    ]
    if even[0] or not even[1]:
        return all(even)
    edges = np.count_nonzero(mask[1:] ^ mask[:-1]) + np.count_nonzero(mask[:, 1:] ^ mask[:, :-1])
    return bool(inside.sum() <= _THIN * edges)


def is_drawing(contrast: np.ndarray, faint: int) -> bool:
    """Flat tones, hardly any of them `faint` or less, as the bands of a gradient would be."""
    shaded = np.count_nonzero(contrast)
    hazy = shaded - np.count_nonzero(contrast > faint)
    return bool(50 * hazy <= shaded) and _is_flat(contrast)


def _is_flat(values: np.ndarray) -> bool:
    """Whether the levels between 0 and the top fill regions, unlike soft edges and noise."""
    pixels, width = values.ravel(), values.shape[1]
    here, below = pixels[:-width], pixels[width:]
    between = (here > 0) & (here < values.max())
    level = between & (here == below) & (here == pixels[1 : len(here) + 1])
    return bool(2 * np.count_nonzero(level) >= np.count_nonzero(between))


def otsu(values: np.ndarray) -> tuple[int, bool]:
    """Otsu's level for uint8 values, and whether what lies above it is clear of what lies below."""
    counts = np.array(Image.fromarray(values).histogram(), np.float64)
    levels = np.arange(256.0)
    below, total, squares = np.cumsum([counts, counts * levels, counts * levels**2], axis=1)
    above = below[-1] - below
    low_mean, high_mean = total / below.clip(1), (total[-1] - total) / above.clip(1)
    merit = below * above * (high_mean - low_mean) ** 2
    best = np.flatnonzero(merit == merit.max())
    level = int(best[len(best) // 2])  # the middle of a gap in the histogram
    deviation = np.sqrt(max(squares[level] / max(below[level], 1) - low_mean[level] ** 2, 0))
    gap = high_mean[level] - low_mean[level]
    return level, bool(gap >= max(_MIN_CONTRAST, _MIN_SEPARATION * deviation))
