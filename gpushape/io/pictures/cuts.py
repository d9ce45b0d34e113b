"""Cuts a picture in two by its tones. It comes as channels [H,W], or as one bool picture."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.pictures.polarity import border
from gpushape.io.pictures.rims import has_faint_tones, with_faint_rim
from gpushape.io.pictures.tones import has_two_tones, histogram, is_drawing, may_be_busy, otsu

NO_OBJECT = (
    "no object stands out from a plain background; "
    "segment a busy photo first, or cut it at a brightness with --threshold"
)


class Cut(NamedTuple):
    light: np.ndarray  # bool [H,W]
    threshold: str  # in words
    photo: bool = False  # its tones vary, as in a scan, so separate pieces are separate objects
    contrast: np.ndarray | None = None  # uint8 [H,W], if the background may not be plain


def by_brightness(grey: np.ndarray) -> Cut:
    level, _ = otsu(histogram(grey))
    light = grey > level
    return Cut(light, f"brightness {level} of 255", not has_two_tones(grey, light))


def by_contrast(channels: list[np.ndarray]) -> Cut:
    """By the distance from the border's colour, in uint8 channels."""
    colour = border_colour(channels)
    distances = (_distance(*pair) for pair in zip(channels, colour, strict=True))
    contrast = reduce(np.maximum, distances)
    level = int(contrast.max()) // 8  # in a drawing, even a pale region is meant
    if shaded := level == 0 or not is_drawing(contrast, level):
        level, clear = otsu(counts := histogram(contrast))
        if not clear:
            raise InputError(NO_OBJECT)
    unlike = contrast > level
    farthest = np.unravel_index(contrast.argmax(), contrast.shape)
    is_light = sum(int(channel[farthest]) for channel in channels) > sum(colour)
    grey = channels[len(channels) // 2]  # green stands for brightness
    photo = shaded and not has_two_tones(grey, unlike)
    faint = shaded and has_faint_tones(counts, level, photo)
    if faint and (wider := with_faint_rim(contrast, level, channels, colour)):
        unlike, level = wider
    cluttered = photo and may_be_busy(counts, level)
    threshold = f"more than {level} of 255 from the border's colour"
    return Cut(unlike if is_light else ~unlike, threshold, photo, contrast if cluttered else None)


def border_colour(channels: list[np.ndarray]) -> list[int]:
    """The border pixel of median brightness: a real colour even where two share the border."""
    rim = np.stack([border(channel) for channel in channels])  # [C,N]
    return rim[:, rim.sum(0, dtype=np.uint16).argsort(kind="stable")[rim.shape[1] // 2]].tolist()


def _distance(channel: np.ndarray, value: int) -> np.ndarray:
    if value == 0:
        return channel
    row = np.full(channel.shape[1], value, np.uint8)  # NumPy vectorises rows, but not scalars
    distance = np.maximum(channel, row)
    distance -= np.minimum(channel, row)
    return distance
