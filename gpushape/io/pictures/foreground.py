"""Tells a picture's object from its background."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.pictures.polarity import border, light_is_object
from gpushape.io.pictures.tones import (
    has_distinct_labels,
    has_two_tones,
    is_drawing,
    is_label_image,
    otsu,
)
from gpushape.options import Foreground


class Separation(NamedTuple):
    """A mask and the choices behind it."""

    mask: np.ndarray  # bool [H,W]
    polarity: str
    threshold: str
    photo: bool = False  # its tones vary, as in a scan, so separate pieces are separate objects
    labels: np.ndarray | None = None  # [H,W], if it is a label image


def separate(image: Image.Image, foreground: Foreground = "auto") -> Separation:
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        opaque = alpha > alpha.max() // 2
        if not border(opaque).all():
            if not opaque.any():
                return separate(image.convert("RGB"), foreground)
            return Separation(opaque, "opaque on transparent", "half the highest opacity")

    if image.mode == "1":  # Pillow's own bools are bytes of 255, which kernels cannot add up
        return _by_two_levels(np.asarray(image).view(np.uint8) > 0, 0, 255, foreground)
    if image.mode == "P":
        if levels := _two_levels(np.asarray(image)):
            upper, palette = levels[0], image.getpalette() or []
            low, high = (_brightness(palette[3 * index : 3 * index + 3]) for index in levels[1:])
            return _by_two_levels(upper, low, high, foreground)
        colours = image.getpalette() or []
        grey = colours[::3] == colours[1::3] == colours[2::3]  # then its tones are the labels
        indices, on_black = np.asarray(image), not (grey or any(colours[:3]))
        if on_black and is_label_image(indices) and has_distinct_labels(indices):
            return _by_colour(image, foreground)._replace(labels=indices)
    elif len(image.getbands()) == 1:
        return _by_grey(np.asarray(image), foreground)
    return _by_colour(image, foreground)


def _two_levels(values: np.ndarray) -> tuple[np.ndarray, Any, Any] | None:
    """Where the higher value lies, and both values; None if there are more than two."""
    high = values.max().item()
    upper = values == high
    count = np.count_nonzero(upper)
    if 0 < high < math.inf and count == np.count_nonzero(values):  # the usual case: the rest is 0
        return upper, 0, high
    low = values.min().item()
    if not math.isfinite(high - low):
        raise InputError("some pixels are NaN or infinite")
    return (upper, low, high) if count + np.count_nonzero(values == low) >= values.size else None


def _brightness(colour: list[int]) -> float:
    return sum(w * c for w, c in zip((299, 587, 114), colour, strict=False)) / 1000


def _by_two_levels(
    upper: np.ndarray, low: float, high: float, foreground: Foreground
) -> Separation:
    """`upper` marks the pixels of brightness `high`; all others have `low`."""
    if upper.all() or not upper.any():
        if foreground != ("light" if upper.any() and high > 0 else "dark"):
            raise InputError("the picture is blank")
        return Separation(upper | True, f"all {foreground}", "none: one level")
    light = upper if high >= low else ~upper
    if foreground == "auto" and (low, high) == (0, 1) and not border(light).all():
        foreground = "light"  # zeros and ones are a mask, written by a program
    return _oriented(light, foreground, "none: two levels")


def _by_grey(values: np.ndarray, foreground: Foreground) -> Separation:
    if levels := _two_levels(values):
        return _by_two_levels(*levels, foreground)
    if foreground != "dark" and is_label_image(values):
        distinct = has_distinct_labels(values)
        if distinct or values.dtype != np.uint8 or values.max() < 64:  # else it is one grey object
            labels = values if distinct else None
            return Separation(values > 0, "labels on zero", "above 0", labels=labels)
    if values.dtype != np.uint8:
        low, high = float(values.min()), float(values.max())
        values = ((values - np.float32(low)) * np.float32(255 / (high - low))).round().astype("u1")
    return _by_contrast([values], foreground)


def _by_colour(image: Image.Image, foreground: Foreground) -> Separation:
    if image.mode == "LAB":
        return separate(image.getchannel("L"), foreground)
    colours = image if image.mode == "RGB" else image.convert("RGB")
    red, green, blue = channels = [np.asarray(band) for band in colours.split()]
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return _by_grey(red, foreground)
    if foreground != "auto":
        return separate(colours.convert("L"), foreground)
    return _by_contrast(channels, foreground)


def _by_contrast(channels: list[np.ndarray], foreground: Foreground) -> Separation:
    """Cuts by the distance from the border's colour, in uint8 channels [H,W]."""
    if foreground != "auto":
        level, _ = otsu(channels[0])
        cut = _oriented(channels[0] > level, foreground, f"brightness {level} of 255")
        return cut._replace(photo=not has_two_tones(channels[0], cut.mask))

    colour = _border_colour(channels)
    distances = (_distance(*pair) for pair in zip(channels, colour, strict=True))
    contrast = reduce(np.maximum, distances)
    level = int(contrast.max()) // 8  # in a drawing, even a pale region is meant
    if shaded := level == 0 or not is_drawing(contrast, level):
        level, clear = otsu(contrast)
        if not clear:
            raise InputError(
                "no object stands out from the background; "
                "--foreground light or --foreground dark cuts by brightness anyway"
            )
    unlike = contrast > level
    farthest = np.unravel_index(contrast.argmax(), contrast.shape)
    is_light = sum(int(channel[farthest]) for channel in channels) > sum(colour)
    threshold = f"more than {level} of 255 from the border's colour"
    cut = _oriented(unlike if is_light else ~unlike, foreground, threshold)
    grey = channels[len(channels) // 2]  # green stands for brightness
    return cut._replace(photo=shaded and not has_two_tones(grey, cut.mask))


def _oriented(light: np.ndarray, foreground: Foreground, threshold: str) -> Separation:
    if light_is_object(light) if foreground == "auto" else foreground == "light":
        return Separation(light, "light on dark", threshold)
    return Separation(~light, "dark on light", threshold)


def _border_colour(channels: list[np.ndarray]) -> list[int]:
    """The border pixel of median brightness: a real colour even where two share the border."""
    rim = np.stack([border(channel) for channel in channels])  # [C,N]
    return rim[:, rim.sum(0, dtype=np.uint16).argsort(kind="stable")[rim.shape[1] // 2]].tolist()


def _distance(channel: np.ndarray, value: int) -> np.ndarray:
    if value == 0:
        return channel
    row = np.full(channel.shape[1], value, np.uint8)  # NumPy vectorises rows, but not scalars
    return np.maximum(channel, row) - np.minimum(channel, row)
