"""Tells a picture's object from its background."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.geometry.rings import NOISE
from gpushape.io.pictures.cuts import NO_OBJECT, Cut, border_colour, by_brightness, by_contrast
from gpushape.io.pictures.decoding import Picture
from gpushape.io.pictures.frames import Sheet, edge_strips, may_be_framed, sheet_in
from gpushape.io.pictures.labels import colour_labels, grey_labels
from gpushape.io.pictures.polarity import border, light_is_object
from gpushape.io.pictures.tones import is_busy, two_levels
from gpushape.options import DEFAULT_OPTIONS, Foreground, ReadOptions

_ONE_TONE = 32  # of 255: tones that differ less show nothing
_LAYERS = 4  # a margin, a frame's two sides, and a scanner's edge


class Separation(NamedTuple):
    """A mask and the choices behind it."""

    mask: np.ndarray  # bool [H,W]
    polarity: str
    threshold: str
    photo: bool = False  # its tones vary, as in a scan, so separate pieces are separate objects
    labels: np.ndarray | None = None  # [H,W], if it is a label image
    framed: bool = False  # a margin, a frame or a scanner's edge was left out


def separate(picture: Picture, options: ReadOptions = DEFAULT_OPTIONS) -> Separation:
    foreground = options.foreground
    if options.threshold is not None:
        return _by_threshold(picture, options.threshold, foreground)
    if isinstance(picture, np.ndarray):
        return _by_grey(picture, foreground, False)
    figure = "matplotlib" in str(picture.info.get("Software")).lower()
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


def _by_threshold(picture: Picture, level: float, foreground: Foreground) -> Separation:
    if isinstance(picture, Image.Image) and not picture.mode.startswith(("I", "F")):
        page = Image.new("RGBA", picture.size, "black" if foreground == "light" else "white")
        picture = Image.alpha_composite(page, picture.convert("RGBA")).convert("L")
    values = np.asarray(picture)
    light = values > level
    if light.all() or not light.any():
        raise InputError(
            f"--threshold {level:g} does not part it, as its brightness runs "
            f"from {values.min():g} to {values.max():g}"
        )
    photo = two_levels(values) is None and by_brightness(_as_bytes(values)).photo
    return _unframed([light], lambda c: Cut(c[0], f"brightness {level:g}", photo), foreground)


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
    if sheet and (figure or sheet.large) and opaque[sheet.box].mean() > 0.99:
        rows, columns = sheet.box
        page = image.crop((columns.start, rows.start, columns.stop, rows.stop)).convert("RGB")
        with suppress(InputError):
            return _put_back(_by_colour(page, foreground, figure), sheet, opaque.shape)
    return Separation(opaque, "opaque on transparent", "half the highest opacity")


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
    return _unframed([light], lambda c: Cut(c[0], "none: two levels"), foreground, figure)


def _by_grey(values: np.ndarray, foreground: Foreground, figure: bool) -> Separation:
    if levels := two_levels(values):
        return _by_two_levels(*levels, foreground, figure)
    if foreground != "dark" and not figure and (labels := grey_labels(values)) is not None:
        return _labelled(labels)
    cut = by_contrast if foreground == "auto" else lambda c: by_brightness(c[0])
    return _unframed([_as_bytes(values)], cut, foreground, figure)


def _by_colour(image: Image.Image, foreground: Foreground, figure: bool) -> Separation:
    colours = image if image.mode == "RGB" else image.convert("RGB")
    red, green, blue = channels = [np.asarray(band) for band in colours.split()]
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return _by_grey(red, foreground, figure)
    if foreground != "dark" and not figure and (labels := colour_labels(colours)) is not None:
        return _labelled(labels)
    if foreground != "auto":
        return _by_grey(np.asarray(colours.convert("L")), foreground, figure)
    return _unframed(channels, by_contrast, foreground, figure)


def _labelled(labels: np.ndarray) -> Separation:
    if labels.dtype == np.bool_:
        return Separation(labels, "a label on its background", "none: flat regions")
    return Separation(labels > 0, "labels on their background", "none: flat regions", labels=labels)


def _as_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    return ((values - np.float32(low)) * np.float32(255 / (high - low))).round().astype("u1")


def _unframed(
    channels: list[np.ndarray],
    cutter: Callable[[list[np.ndarray]], Cut],
    foreground: Foreground,
    figure: bool = False,
    layers: int = _LAYERS,
) -> Separation:
    """Cuts, and cuts again without any frame that this shows, since it may have set the level."""
    cut = cutter(channels)
    if layers < _LAYERS and (cut.light.all() or not cut.light.any()):
        raise InputError("the picture is blank")
    if not (
        layers
        and (figure or may_be_framed(cut.light, channels[0].dtype == np.bool_ and not cut.photo))
    ):
        return _oriented(cut, foreground)
    unlike = cut.light != (border(cut.light).mean() > 0.5)
    if sheet := sheet_in(unlike):
        try:
            page = [np.ascontiguousarray(channel[sheet.box]) for channel in channels]
            inner = _unframed(page, cutter, foreground, figure and sheet.ruled, layers - 1)
            if figure or _is_on_page(inner, sheet, channels, cut):
                return _put_back(inner, sheet, unlike.shape)
        except InputError:
            if cut.photo and (figure or sheet.fills):
                raise
    elif (strips := edge_strips(unlike, cut.photo)) is not None:
        page = [
            np.where(strips, np.median(c[::4, ::4][~unlike[::4, ::4]]).astype(c.dtype), c)
            for c in channels
        ]
        return _unframed(page, cutter, foreground, False, layers - 1)._replace(framed=True)
    return _oriented(cut, foreground)


def _is_on_page(inner: Separation, sheet: Sheet, channels: list[np.ndarray], cut: Cut) -> bool:
    """Whether what was found on a rectangle is an object on a page, not a hole in a plate."""
    if not sheet.large or border(inner.mask).mean() > 0.25 or inner.mask.mean() < 1 / NOISE:
        return False
    if sheet.fills or sheet.ruled:
        return cut.photo or sheet_in(inner.mask) is None
    margin = np.array(border_colour(channels))
    tone = np.array([np.median(c[sheet.box][inner.mask].view(np.uint8)) for c in channels])
    is_paper = border(cut.light).mean() < 0.5 or (margin == 255).all()
    return bool(is_paper and np.abs(tone - margin).max() > 16)


def _put_back(inner: Separation, sheet: Sheet, shape: tuple[int, ...]) -> Separation:
    mask = np.zeros(shape, bool)
    mask[sheet.box] = inner.mask
    return inner._replace(mask=mask, labels=None, framed=True)


def _oriented(cut: Cut, foreground: Foreground) -> Separation:
    if cut.contrast is not None and is_busy(cut.contrast, cut.light):
        raise InputError(NO_OBJECT)
    if light_is_object(cut.light) if foreground == "auto" else foreground == "light":
        return Separation(cut.light, "light on dark", cut.threshold, cut.photo)
    return Separation(~cut.light, "dark on light", cut.threshold, cut.photo)
