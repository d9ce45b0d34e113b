"""Decides which of a picture's two tones is the object.

The background usually owns the border. In a tight crop it may not, but then the object is one piece
that reaches all four sides. So is the background round an object that the frame cuts. What tells
them apart is that a letter such as U hugs the frame as an even stroke, and a background does not.
"""

import numpy as np

from gpushape.errors import InputError
from gpushape.geometry import trace

_GRAZE = 0.03  # of the border: a tone with less merely touches it
_MINOR = 0.28  # and a tone with less leaves the other in possession
_SMALL = 0.1  # of the picture
_EVEN, _UNEVEN = 1.5, 1.75  # a tone's greatest width over its mean width
_GRID = 96  # pixels a side, at which widths are measured


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def light_is_object(light: np.ndarray) -> bool:
    """Judges a bool picture [H,W], or raises InputError if it can be read both ways."""
    rim = border(light)
    share = np.count_nonzero(rim) / len(rim)
    inner_is_light = bool(share <= 0.5)  # "inner" is the tone that has less of the border
    share = min(share, 1 - share)
    corners = sum(bool(light[y, x]) == inner_is_light for y in (0, -1) for x in (0, -1))
    if corners < 3 and share < _GRAZE:
        return inner_is_light
    inner = light if inner_is_light else ~light
    verdict = _inner_is_object(inner, inner_is_light, share, corners)
    if verdict is None:
        raise InputError(
            "both tones reach the border, so either could be the object; "
            "say which with --foreground light or --foreground dark"
        )
    return verdict == inner_is_light


def _inner_is_object(inner: np.ndarray, is_light: bool, share: float, corners: int) -> bool | None:
    """None if in doubt. Light on dark is the usual way to save a mask, so it needs less proof."""
    minor = corners < 2 and share < _MINOR
    sides = sum(side.any() for side in (inner[0], inner[-1], inner[:, 0], inner[:, -1]))
    if minor and (sides == 4 or np.count_nonzero(inner) < _SMALL * inner.size):
        return True
    unevenness = _unevenness(~inner)
    if minor and unevenness > _UNEVEN:
        return True
    contours = trace([inner, ~inner], points=1024, margin=False)
    extent = np.ptp(contours.points.numpy(), axis=1)  # [2,2] as (x, y)
    inner_spans, outer_spans = (extent >= 0.97 * np.array(inner.shape[::-1]) - 1).all(1)
    if inner_spans and not outer_spans:
        return True
    if not outer_spans or inner_spans:  # no tight crop of one piece: the corners are background
        if not is_light and contours.parts[1] > 1 == contours.parts[0] and not corners:
            return None  # a dark band, or the gap in a light =
        if corners < 2 or (corners == 2 and (is_light or share < _MINOR)):
            return True
        return False if corners == 4 else None

    if corners >= 3:  # a rounded object in its box
        return False
    if contours.parts[0] == 1 and corners:  # an L, or an object in a corner
        return None
    if not is_light and (unevenness < _EVEN or share >= _MINOR):
        return False
    if is_light and unevenness > _EVEN and not contours.holes[1]:
        return True if contours.parts[0] == 1 or (share < _MINOR and unevenness > _UNEVEN) else None
    return False if unevenness < _EVEN and contours.parts[0] > 1 else None


def _unevenness(tone: np.ndarray) -> float:
    from scipy import ndimage

    scale = min(_GRID / max(tone.shape), 1)
    rows, columns = (
        np.linspace(0, n - 1, int(n * scale) + 1).round().astype(int) for n in tone.shape
    )
    small = np.pad(tone[rows][:, columns], 1)
    edges = sum(np.count_nonzero(np.diff(small, axis=axis)) for axis in (0, 1))
    return float(ndimage.distance_transform_edt(small).max() * edges / max(small.sum(), 1))
