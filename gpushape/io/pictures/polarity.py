"""Decides which of a picture's two tones is the object.

The background usually owns the border. In a tight crop it may not, but then the object reaches all
four sides. So does the background round an object that the frame cuts. What tells them apart is
that a letter such as U hugs the frame as an even stroke, and a background does not.

"Outer" is the tone that has more of the border, and "inner" is the other.
"""

import numpy as np

from gpushape.errors import InputError
from gpushape.geometry import trace

# A tone with less of the border than this, for the number of corners that it has, only touches it.
_GRAZE = (0.08, 0.08, 0.03, 0, 0)
_SMALL = 0.1  # of the picture
_EVEN, _UNEVEN, _LUMPY = 1.5, 1.75, 2.1  # a tone's greatest width over its mean width
_GRID = 96  # pixels a side, at which widths are measured


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def light_is_object(light: np.ndarray) -> bool:
    """Judges a bool picture [H,W], or raises InputError if it can be read both ways."""
    rim = border(light)
    share = int(np.count_nonzero(rim)) / len(rim)
    inner_is_light = share <= 0.5
    corners = sum(bool(light[y, x]) == inner_is_light for y in (0, -1) for x in (0, -1))
    if min(share, 1 - share) < _GRAZE[corners]:
        return inner_is_light
    verdict = _inner_is_object(light if inner_is_light else ~light, inner_is_light, corners)
    if verdict is None:
        raise InputError(
            "both tones reach the border, so either could be the object; "
            "say which with --foreground light or --foreground dark"
        )
    return verdict == inner_is_light


def _inner_is_object(inner: np.ndarray, is_light: bool, corners: int) -> bool | None:
    """None if in doubt. Light on dark is the usual way to save a mask, so it needs less proof."""
    sides = inner[0], inner[-1], inner[:, 0], inner[:, -1]
    reached = sum(map(np.any, sides))
    if corners < 2 and (reached == 4 or np.count_nonzero(inner) < _SMALL * inner.size):
        return True
    contours = trace([inner, ~inner], points=1024, margin=False)
    extent = np.ptp(contours.points.numpy(), axis=1)  # [2,2] as (x, y), of the largest pieces
    inner_spans, outer_spans = (extent >= 0.97 * np.array(inner.shape[::-1]) - 1).all(1)
    inner_parts, outer_parts = contours.parts.tolist()
    if any(map(np.all, sides)):  # the outer tone misses a side, so it is no tight crop
        return True if corners < 3 or inner_spans else None
    if inner_spans:  # with all four corners, it may be the gaps between rounded tiles
        return True if corners < 4 else None
    if corners > 2:  # a rounded object in its box
        return False
    if corners == 2:  # a T, or two objects in the corners
        return False if outer_spans and not is_light else None
    if outer_spans and outer_parts > 1:
        return True

    unevenness = _unevenness(~inner)
    is_cut_once = outer_spans and not corners and (inner_parts == 1 or reached == 1)
    if unevenness > (_UNEVEN if is_cut_once else _LUMPY):
        return True
    return False if outer_spans and unevenness < _EVEN and inner_parts > 1 else None  # a letter


def _unevenness(tone: np.ndarray) -> float:
    from scipy import ndimage

    scale = min(_GRID / max(tone.shape), 1)
    rows, columns = (
        np.linspace(0, n - 1, int(n * scale) + 1).round().astype(int) for n in tone.shape
    )
    small = np.pad(tone[rows][:, columns], 1)
    edges = sum(np.count_nonzero(np.diff(small, axis=axis)) for axis in (0, 1))
    return float(ndimage.distance_transform_edt(small).max() * edges / max(small.sum(), 1))
