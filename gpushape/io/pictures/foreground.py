"""Tells a picture's object from its background."""

from contextlib import suppress

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.pictures.cuts import Cut, by_brightness, by_contrast
from gpushape.io.pictures.decoding import Picture
from gpushape.io.pictures.figures import is_plot
from gpushape.io.pictures.frames import Sheet, may_be_framed, sheet_in
from gpushape.io.pictures.labels import colour_labels, grey_labels, opaque_labels
from gpushape.io.pictures.pages import Separation, put_back, unframed
from gpushape.io.pictures.polarity import border
from gpushape.io.pictures.tones import NEARLY_WHITE, two_levels
from gpushape.options import DEFAULT_OPTIONS, Foreground, ReadOptions

_ONE_TONE = 32  # of 255: tones that differ less show nothing


def separate(picture: Picture, options: ReadOptions = DEFAULT_OPTIONS) -> Separation:
    foreground = options.foreground
    info = picture.info if isinstance(picture, Image.Image) else {}
    figure = "matplotlib" in str(info.get("Software")).lower()
    if options.threshold is not None:
        return _by_threshold(picture, options.threshold, foreground, figure)
    if isinstance(picture, np.ndarray):
        if picture.dtype == np.bool_:
            return _by_two_levels(picture, 0, 255, foreground, figure)
        return _by_grey(picture, foreground, figure)
    if picture.has_transparency_data and (found := _by_opacity(picture, foreground, figure)):
        return found

    if picture.mode == "1":  # Pillow's own bools are bytes of 255, which kernels cannot add up
        return _by_two_levels(np.asarray(picture).view(np.uint8) > 0, 0, 255, foreground, figure)
    if picture.mode == "P":
        if levels := two_levels(np.asarray(picture)):
            upper, palette = levels[0], picture.getpalette() or []
            low, high = (_brightness(palette[3 * index : 3 * index + 3]) for index in levels[1:])
            return _by_two_levels(upper, low, high, foreground, figure)
        if (labels := colour_labels(picture)) is not None:
            return _labelled(labels)
    elif len(picture.getbands()) == 1:
        return _by_grey(np.asarray(picture), foreground, figure)
    return _by_colour(picture, foreground, figure)


def _by_threshold(
    picture: Picture, level: float, foreground: Foreground, figure: bool
) -> Separation:
    if isinstance(picture, Image.Image) and not picture.mode.startswith(("I", "F")):
        page = Image.new("RGBA", picture.size, "black" if foreground == "light" else "white")
        picture = Image.alpha_composite(page, picture.convert("RGBA")).convert("L")
    values = np.asarray(picture)
    values = values * np.uint8(255) if values.dtype == np.bool_ else values
    light = values > level
    if light.all() or not light.any():
        raise InputError(
            f"--threshold {level:g} does not part it, as its brightness runs "
            f"from {values.min():g} to {values.max():g}"
        )
    photo = two_levels(values) is None and by_brightness(_as_bytes(values)).photo
    return unframed(
        [light], lambda c: Cut(c[0], f"brightness {level:g}", photo), foreground, figure
    )


def _by_opacity(image: Image.Image, foreground: Foreground, figure: bool) -> Separation | None:
    """None where transparency shows no shape, so that the colours must."""
    if image.mode.startswith("I"):  # converting would clip its values to 8 bits
        opaque = np.asarray(image) != image.info["transparency"]
    else:
        image = image.convert("RGBA")
        alpha = np.asarray(image.getchannel("A"))
        opaque = alpha > alpha.max() // 2
    if opaque.all() or not opaque.any():
        return None
    if border(opaque).all() and np.ptp(np.asarray(image.convert("L"))[opaque]) > _ONE_TONE:
        return None
    hopeful = (
        figure or np.count_nonzero(opaque) > 0.95 * opaque.size or may_be_framed(opaque, False)
    )
    sheet = sheet_in(opaque) if hopeful else None
    if sheet and opaque[sheet.box].mean() > 0.99 and (figure or _is_ground(sheet, image, opaque)):
        rows, columns = sheet.box
        page = image.crop((columns.start, rows.start, columns.stop, rows.stop)).convert("RGB")
        with suppress(InputError):
            return put_back(_by_colour(page, foreground, figure), sheet, opaque.shape)
    if not figure and (labels := opaque_labels(image)) is not None:
        return _labelled(labels)
    return Separation(opaque, "opaque on transparent", "half the highest opacity")


def _is_ground(sheet: Sheet, image: Image.Image, opaque: np.ndarray) -> bool:
    """Whether an opaque rectangle is a picture's ground, and not a tile with a mark on it."""
    grey = np.asarray(image.convert("L"))
    is_paper = np.median(border(grey[sheet.box])) >= NEARLY_WHITE
    if sheet.fills and (is_paper or border(opaque).mean() > 0.5):
        return True
    return is_plot(sheet, [grey], opaque)


def _brightness(colour: list[int]) -> float:
    return sum(w * c for w, c in zip((299, 587, 114), colour, strict=False)) / 1000


def _by_two_levels(
    upper: np.ndarray, low: float, high: float, foreground: Foreground, figure: bool
) -> Separation:
    """`upper` marks the pixels of brightness `high`; all others have `low`."""
    if upper.all() or not upper.any():
        if foreground != ("light" if upper.any() and high > 0 else "dark"):
            raise InputError("the picture is blank")
        return Separation(upper | True, f"all {foreground}", "none: one level")
    light = upper if high >= low else ~upper
    if foreground != "dark" and (low, high) == (0, 1) and not border(light).all():
        return Separation(light, "light on dark", "none: zeros and ones")  # written by a program
    return unframed([light], lambda c: Cut(c[0], "none: two levels"), foreground, figure)


def _by_grey(values: np.ndarray, foreground: Foreground, figure: bool) -> Separation:
    if levels := two_levels(values):
        return _by_two_levels(*levels, foreground, figure)
    if foreground != "dark" and not figure and (labels := grey_labels(values)) is not None:
        return _labelled(labels)
    cut = by_contrast if foreground == "auto" else lambda c: by_brightness(c[0])
    return unframed([_as_bytes(values)], cut, foreground, figure)


def _by_colour(image: Image.Image, foreground: Foreground, figure: bool) -> Separation:
    if image.mode == "P" and image.has_transparency_data:  # or else Pillow warns
        image = image.convert("RGBA")
    colours = image if image.mode == "RGB" else image.convert("RGB")
    bands = [colours.tobytes("raw", band) for band in "RGB"]  # half the work of `split`
    channels = [np.frombuffer(band, np.uint8).reshape(colours.height, -1) for band in bands]
    if bands[0] == bands[1] == bands[2]:
        return _by_grey(channels[0], foreground, figure)
    if foreground != "dark" and not figure and (labels := colour_labels(colours)) is not None:
        return _labelled(labels)
    if foreground != "auto":
        return _by_grey(np.asarray(colours.convert("L")), foreground, figure)
    return unframed(channels, by_contrast, foreground, figure)


def _labelled(labels: np.ndarray) -> Separation:
    if labels.dtype == np.bool_:
        return Separation(labels, "a label on its background", "none: flat regions")
    return Separation(labels > 0, "labels on their background", "none: flat regions", labels=labels)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    return ((values - np.float32(low)) * np.float32(255 / (high - low))).round().astype("u1")
