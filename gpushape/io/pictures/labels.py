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
_WHITE, CREAM = 0xFFFFFF, 0xE0E0C0
_BLACK = 1 << 24  # as an object's label, since 0 is none
_FEW, _MANY = 3, 8  # separate objects
_ROWS = 64  # at which a picture is sampled


def label_values(picture: Picture) -> np.ndarray:
    """The stored values [H,W], a colour counting as 0xRRGGBB and transparency as 0."""
    if isinstance(picture, np.ndarray):
        return picture.view(np.uint8) if picture.dtype == np.bool_ else _grey_values(picture)
    if is_jpeg(picture):
        raise InputError("JPEG blurs values, so it cannot hold labels; use --objects each")
    if picture.mode == "1":
        return np.asarray(picture.convert("L")) // 255
    if picture.mode != "P":
        return _grey_values(np.asarray(picture)) if len(picture.getbands()) == 1 else _rgb(picture)
    indices, first = np.asarray(picture), (picture.getpalette() or [])[:3]
    counts = np.bincount(border(indices), minlength=2)
    if 4 * counts[1:].max() < 3 * counts.sum():  # no other index than 0 can be the page
        return indices
    colours = _rgb(picture)
    return colours if any(first) or (colours == _BLACK).any() else indices


def _grey_values(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.uint8 or np.median(border(values)) < 255:
        return values
    return np.where(values == 0, np.uint32(_BLACK), values) if _is_page(values, 255) else values


def _rgb(image: Image.Image) -> np.ndarray:
    """Black is an object on a transparent page, or among other colours on an opaque one."""
    colours = np.asarray(image.convert("RGBA")).view(">u4")[..., 0]
    values, opaque = colours >> 8, colours & 0xFF > 0
    black, rim = opaque & (values == 0), border(values)
    page = rim[0] if rim.min() == rim.max() else _WHITE
    if _is_page(values, page) if opaque.all() else border(black).mean() < 0.5:
        values[black] = _BLACK
    return values * opaque


def _is_page(values: np.ndarray, page: int) -> bool:
    """Whether a value holds the border and outweighs 0, and there is a third."""
    if page in (0, CREAM) or (border(values) == page).mean() <= 0.5:
        return False
    zeros, blanks = np.count_nonzero(values == 0), np.count_nonzero(values == page)
    return bool(0 < zeros < blanks < values.size - zeros)


def page_value(values: np.ndarray) -> int | None:
    """Where nothing is 0, the value that holds most of the border is the background."""
    rim = border(values)
    middle = np.sort(rim)[len(rim) // 2]
    holds = middle > 0 and 2 * np.count_nonzero(rim == middle) > len(rim)
    return int(middle) if holds and values.min() > 0 and values.min() < values.max() else None


def grey_labels(values: np.ndarray) -> np.ndarray | None:
    """Of three values or more: labels on zero, the bool mask of one object, or None."""
    if values.min() > 0:
        numbers = _without_zero(values)
        return _scattered(values) if numbers is None else numbers
    if not is_label_image(values):
        on_white = _is_unblended(values) and (labels := _grey_values(values)).min() > 0
        return _scattered(labels) if on_white else None
    if has_distinct_labels(values):
        return values > 0 if values.max() == 255 and _is_trimap(values, 0, 255) else values
    if are_components(values):
        return values
    return values > 0 if values.dtype != np.uint8 or values.max() < _SMALL_VALUES else None


def colour_labels(image: Image.Image) -> np.ndarray | None:
    """Palette indices or colours, if they fill regions and never blend."""
    if image.mode == "P":
        colours = image.getpalette() or []
        if colours[::3] == colours[1::3] == colours[2::3]:
            return None
        values = label_values(image)
        if any(colours[:3]) or values.min() > 0:
            return _scattered(values)
        return values if is_label_image(values) and has_distinct_labels(values) else None
    counts = [] if is_jpeg(image) else image.getcolors(_MOST_COLOURS) or []
    if len(counts) < 3:
        return None
    has_black = (0, 0, 0) in (colour for _, colour in counts)
    if not has_black and not _is_unblended(np.asarray(image.convert("L"))):
        return None
    values = label_values(image)
    if values.min() > 0:
        return _scattered(values)
    rim = border(values)
    on_a_page = rim.min() == rim.max() > 0 or 2 * np.count_nonzero(rim == _WHITE) > len(rim)
    commonest = cast(tuple[int, ...], max(counts)[1])
    if on_a_page or min(commonest) >= 200:  # or on a page in a black frame
        return None
    return values if is_flat(values) and has_distinct_labels(values) else None


def opaque_labels(image: Image.Image) -> np.ndarray | None:
    """The colours of objects that are scattered on a transparent page."""
    counts = (image.getcolors(_MOST_COLOURS) or []) if image.mode == "RGBA" else []
    opacities = [cast(tuple[int, ...], colour)[3] for _, colour in counts]
    if len(counts) <= _FEW or len(set(opacities)) > 2:
        return None
    return _scattered(label_values(image))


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
    pixels, width = values.ravel(), values.shape[1]
    changes = np.flatnonzero(pixels[1:] != pixels[:-1])
    labels = _positive(np.append(pixels[changes], pixels[-1]))
    if len(labels) < 2 or (values.dtype == np.uint8 and labels[0] >= NEARLY_WHITE):
        return False
    level = pixels[:-width] == pixels[width:]  # as the pixel below is, and then the next
    level[changes[changes < len(level)]] = level[width - 1 :: width] = False
    filling = _positive(pixels[np.flatnonzero(level[:-1] > level[1:])])  # each run's last
    rim = labels[-1] == 255 and labels[-2] < 64  # Pascal VOC draws it thin, to be ignored
    return bool(len(np.union1d(filling, labels[-1:]) if rim else filling) >= 0.8 * len(labels))


def are_components(values: np.ndarray) -> bool:
    """Whether they count from 1 and never meet, as connected components do, however small."""
    neighbours = (values[1:], values[:-1]), (values[:, 1:], values[:, :-1])
    if any(((a != b) & (a > 0) & (b > 0)).any() for a, b in neighbours):
        return False
    labels = _positive(values)
    return len(labels) >= _FEW and np.array_equal(labels, np.arange(1, len(labels) + 1))


def _positive(values: np.ndarray) -> np.ndarray:
    return np.unique(values[values > 0])


def _without_zero(values: np.ndarray) -> np.ndarray | None:
    """Numbers that count from 1, or are too small to be greys."""
    low, top = values.min(), values.max()
    if values.dtype.kind == "f" or (
        low > 1 and (top >= _SMALL_VALUES or not _is_unblended(values))
    ):
        return None
    if top == 3 and _is_trimap(values, 2, 1):  # as Oxford-IIIT Pet has it
        return values != 2
    labels = _off_page(values)
    limit = _SMALL_VALUES if values.itemsize == 1 else 65535  # Cityscapes has 26001 for a car
    if labels.max() >= limit or (top >= limit and not _is_unblended(values)):
        return None
    return labels if is_flat(values) and has_distinct_labels(labels) else None


def _scattered(values: np.ndarray) -> np.ndarray | None:
    """Labels on a page of any colour, if they cannot be the parts of an icon.

    An icon has soft edges, or repeats a colour, or has a few parts that lie close together.
    """
    if values.dtype.kind == "f" or not _is_unblended(values):
        return None
    from scipy import ndimage

    labels = _off_page(values)
    pieces, count = ndimage.label(mask := labels > 0, structure=np.ones((3, 3)))
    if count < _FEW or not has_distinct_labels(labels):
        return None
    colours, numbers = np.unique(labels[mask], return_inverse=True)
    uses = np.unique(numbers * (count + 1) + pieces[mask])  # each pair of colour and piece
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    apart = count >= _MANY or mask[box].mean() < 0.5
    return labels if apart and len(uses) <= 1.2 * len(colours) else None


def _off_page(values: np.ndarray) -> np.ndarray:
    page = page_value(values)
    return values if page is None else values * (values != page)


def _is_unblended(values: np.ndarray) -> bool:
    """A quick look for edges that are one step, where a soft edge is several in a row."""
    rows = values[:: len(values) // _ROWS + 1]
    steps = rows[:, 1:] != rows[:, :-1]
    return bool(8 * np.count_nonzero(steps[:, 1:] & steps[:, :-1]) <= np.count_nonzero(steps))


def _is_trimap(values: np.ndarray, background: int, core: int) -> bool:
    """Whether one further value is a band that keeps the object from the background."""
    outside, inside = values == background, values == core
    band = values[~outside & ~inside]
    if not len(band) or band.min() < band.max() or (core == 255 and not 100 <= band[0] <= 160):
        return False
    edge = inside[:, 1:] != inside[:, :-1]
    bare = edge & (outside[:, 1:] | outside[:, :-1])
    return bool(np.count_nonzero(bare) < 0.2 * np.count_nonzero(edge))
