"""Recognises label images: flat regions, each of which is an object of its own."""

from typing import cast

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.pictures.decoding import Picture, is_jpeg
from gpushape.io.pictures.polarity import border
from gpushape.io.pictures.tones import NEARLY_WHITE, is_flat

_SMALL_VALUES = 64  # as greys, they are all but black, so they must be numbers
_MOST_COLOURS = 1024


def label_values(picture: Picture) -> np.ndarray:
    """The stored values [H,W], a colour counting as 0xRRGGBB."""
    if isinstance(picture, np.ndarray):
        return picture.view(np.uint8) if picture.dtype == np.bool_ else picture
    if is_jpeg(picture):
        raise InputError("JPEG blurs values, so it cannot hold labels; use --objects each")
    if picture.mode == "1":
        return np.asarray(picture.convert("L")) // 255
    if len(picture.getbands()) == 1:
        return np.asarray(picture)
    colours = np.asarray(picture.convert("RGBA")).view(">u4")[..., 0]
    return np.where(colours & 0xFF, colours >> 8, 0)


def grey_labels(values: np.ndarray) -> np.ndarray | None:
    """Of three values or more: labels on zero, the bool mask of one object, or None."""
    if values.min() > 0:
        return _without_zero(values)
    if not is_label_image(values):
        return None
    if has_distinct_labels(values):
        return values > 0 if values.max() == 255 and _is_trimap(values, 0, 255) else values
    return values > 0 if values.dtype != np.uint8 or values.max() < _SMALL_VALUES else None


def colour_labels(image: Image.Image) -> np.ndarray | None:
    """Palette indices or colours, if they fill regions on black and never blend."""
    if image.mode == "P":
        colours = image.getpalette() or []
        if any(colours[:3]) or colours[::3] == colours[1::3] == colours[2::3]:
            return None
        values = np.asarray(image)
        return values if is_label_image(values) and has_distinct_labels(values) else None
    counts = [] if is_jpeg(image) else image.getcolors(_MOST_COLOURS) or []
    if len(counts) < 3 or (0, 0, 0) not in (colour for _, colour in counts):
        return None
    values = label_values(image)
    rim = border(values)
    on_a_page = rim.min() == rim.max() > 0 or 2 * np.count_nonzero(rim == 0xFFFFFF) > len(rim)
    commonest = cast(tuple[int, ...], max(counts)[1])
    if on_a_page or min(commonest) >= 200:  # or on a page in a black frame
        return None
    return values if is_flat(values) and has_distinct_labels(values) else None


def is_label_image(values: np.ndarray) -> bool:
    """Flat regions and zeros, unless they look more like a picture of one thing."""
    top = values.max()
    if values.min() > 0 or (values.dtype.kind == "f" and (values % 1).any()):
        return False
    if top >= _SMALL_VALUES:
        rim, brightest = border(values), np.count_nonzero(values == top)
        on_a_page = 2 * np.count_nonzero(rim == top) > len(rim) or 64 <= rim.min() == rim.max()
        on_near_black = rim.max() <= top / 4 and 4 * np.count_nonzero(rim) > len(rim)
        mostly_white = top == 255 and 2 * brightest > np.count_nonzero(values)
        framed_page = 200 <= top < 255 and 2 * brightest > values.size
        if on_a_page or on_near_black or mostly_white or framed_page:
            return False
    return is_flat(values)


def has_distinct_labels(values: np.ndarray) -> bool:
    """Whether a label image's values each fill a region, unlike the ringing round one object."""
    here, labels = values[:-1, :-1], np.unique(values[values > 0])
    if len(labels) < 2 or (values.dtype == np.uint8 and labels[0] >= NEARLY_WHITE):
        return False
    filling = np.unique(here[(here > 0) & (here == values[1:, :-1]) & (here == values[:-1, 1:])])
    rim = labels[-1] == 255 and labels[-2] < 64  # Pascal VOC draws it thin, to be ignored
    return bool(len(np.union1d(filling, labels[-1:]) if rim else filling) >= 0.8 * len(labels))


def _without_zero(values: np.ndarray) -> np.ndarray | None:
    """Numbers that count from 1. The one that holds the border is the background."""
    limit = _SMALL_VALUES if values.itemsize == 1 else 65535  # Cityscapes has 26001 for a car
    if values.dtype.kind == "f" or values.min() > 1 or values.max() >= limit:
        return None
    if values.max() == 3 and _is_trimap(values, 2, 1):  # as Oxford-IIIT Pet has it
        return values != 2
    counts = np.bincount(border(values).astype(np.uint16))
    labels = values * (values != counts.argmax()) if 2 * counts.max() > counts.sum() else values
    return labels if is_flat(values) and has_distinct_labels(labels) else None


def _is_trimap(values: np.ndarray, background: int, core: int) -> bool:
    """Whether one further value is a band that keeps the object from the background."""
    outside, inside = values == background, values == core
    band = values[~outside & ~inside]
    if not len(band) or band.min() < band.max() or (core == 255 and not 100 <= band[0] <= 160):
        return False
    edge = inside[:, 1:] != inside[:, :-1]
    bare = edge & (outside[:, 1:] | outside[:, :-1])
    return bool(np.count_nonzero(bare) < 0.2 * np.count_nonzero(edge))
