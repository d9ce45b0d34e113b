"""Decides which of a picture's two tones is the object.

The background usually owns the border. In a tight crop it may not, but then the object is one piece
that reaches all four sides and cuts the background into scraps.
"""

from typing import NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.geometry import trace


class _Tone(NamedTuple):
    parts: int
    holes: int
    spans: bool  # its largest piece reaches all four sides


def border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def light_is_object(light: np.ndarray) -> bool:
    """Judges a bool picture [H,W], or raises InputError if it can be read both ways."""
    rim = border(light)
    share = np.count_nonzero(rim) / len(rim)
    inner_is_light = bool(share <= 0.5)  # "inner" is the tone that has less of the border
    share = min(share, 1 - share)
    corners = sum(bool(light[y, x]) == inner_is_light for y in (0, -1) for x in (0, -1))
    usual = inner_is_light and share < 0.25  # light on dark, touching the frame here and there
    centre = light[len(light) // 2, light.shape[1] // 2]
    if corners < 3 and (share < 0.03 or (usual and centre)):
        return inner_is_light

    pixels = light if inner_is_light else ~light
    inner, outer = _describe([pixels, ~pixels])
    if inner.spans and not outer.spans:
        return inner_is_light
    if outer.spans and not inner.spans and corners >= 3:  # a rounded object in its box
        return not inner_is_light
    if np.count_nonzero(pixels) < 0.15 * pixels.size or inner.parts == 1 < outer.parts:
        return inner_is_light
    if outer.holes > 0 and corners < 2:  # several objects, of which the frame cuts some
        return inner_is_light
    # What is left fits both readings, so it is settled only in favour of the usual light on dark.
    scraps = outer.parts == 1 < inner.parts and outer.holes == 0
    if (usual and not scraps) or (scraps and not inner_is_light):
        return True
    raise InputError(
        "both tones reach the border, so either could be the object; "
        "say which with --foreground light or --foreground dark"
    )


def _describe(masks: list[np.ndarray]) -> list[_Tone]:
    contours = trace(masks, points=1024, margin=False)
    points = contours.points.numpy()
    extent = points.max(1) - points.min(1)  # [2,2] as (x, y)
    spans = (extent >= 0.97 * np.array(masks[0].shape[::-1]) - 1).all(1)
    return list(map(_Tone, contours.parts.tolist(), contours.holes.tolist(), spans.tolist()))
