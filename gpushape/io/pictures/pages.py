"""Finds the object on a page, having first found the page inside whatever surrounds it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.geometry.rings import NOISE
from gpushape.io.pictures.cuts import NO_OBJECT, Cut, border_colour
from gpushape.io.pictures.figures import is_figure
from gpushape.io.pictures.frames import (
    Sheet,
    edge_strips,
    may_be_framed,
    paper_in,
    sheet_in,
    trimmed,
)
from gpushape.io.pictures.polarity import border, light_is_object
from gpushape.io.pictures.tones import is_busy
from gpushape.options import Foreground

Channels = list[np.ndarray]  # uint8 [H,W] each, or one bool picture

_LAYERS = 4  # a margin, a frame's two sides, and a scanner's edge
_SAMPLE = 1 << 20  # pixels
_OTHER_TONE = 16  # of 255


class Separation(NamedTuple):
    """A mask and the choices behind it."""

    mask: np.ndarray  # bool [H,W]
    polarity: str
    threshold: str
    photo: bool = False  # its tones vary, as in a scan, so separate pieces are separate objects
    labels: np.ndarray | None = None  # [H,W], if it is a label image
    framed: bool = False  # a margin, a frame or a scanner's edge was left out


def unframed(
    channels: Channels,
    cutter: Callable[[Channels], Cut],
    foreground: Foreground,
    figure: bool = False,
    layers: int = _LAYERS,
) -> Separation:
    """Cuts, and cuts again without any frame that this shows, since it may have set the level."""

    def again(page: Channels, figure: bool = False) -> Separation:
        return unframed(page, cutter, foreground, figure, layers - 1)._replace(framed=True)

    shape = channels[0].shape
    try:
        cut = cutter(channels)
    except InputError:  # a frame of a middle tone is no guide to the background
        page = _cropped(channels, inside := trimmed(shape))
        if layers < _LAYERS or not _differ(border_colour(page), border_colour(channels), 64):
            raise
        return put_back(again(page), inside, shape)
    if layers < _LAYERS and (cut.light.all() or not cut.light.any()):
        raise InputError("the picture is blank")
    figure = figure or (layers == _LAYERS and is_figure(channels, cut.light))
    two_levels = channels[0].dtype == np.bool_ and not cut.photo
    if layers and (figure or may_be_framed(cut.light, two_levels)):
        unlike = cut.light != (border(cut.light).mean() > 0.5)
        if sheet := sheet_in(unlike):
            if channels[0].dtype != np.bool_ and (figure if sheet.ruled else sheet.fills):
                sheet = sheet.past_blur()
            try:
                inner = again(_cropped(channels, sheet), figure and sheet.ruled)
                if figure or _is_on_page(inner, sheet, channels, cut):
                    return put_back(inner, sheet, shape)
            except InputError:
                if cut.photo and (figure or sheet.fills):
                    raise
        elif (strips := edge_strips(unlike, cut.photo)) is not None:
            channels[:] = _painted(channels, strips, ~unlike)
            del cut, unlike, strips  # of a large scan, these weigh a gigabyte
            return again(channels)
    if layers and cut.photo and (paper := paper_in(cut.light)):
        page = _painted(_cropped(channels, paper), paper.beyond, cut.light[paper.box])
        with suppress(InputError):
            if _is_on_page(inner := again(page), paper, channels, cut):
                return put_back(inner, paper, shape)
    return _oriented(cut, foreground)


def put_back(inner: Separation, sheet: Sheet, shape: tuple[int, ...]) -> Separation:
    mask = np.zeros(shape, bool)
    mask[sheet.box] = inner.mask
    return inner._replace(mask=mask, labels=None, framed=True)


def _cropped(channels: Channels, sheet: Sheet) -> Channels:
    return [np.ascontiguousarray(channel[sheet.box]) for channel in channels]


def _painted(channels: Channels, where: Any, page: np.ndarray) -> Channels:
    """With the usual tone of the pixels marked in `page`."""
    return [np.where(where, _tone(channel, page), channel) for channel in channels]


def _tone(channel: np.ndarray, where: np.ndarray) -> Any:
    sample = channel[where][:: where.size // _SAMPLE + 1]
    return np.median(sample.view(np.uint8)).astype(channel.dtype)


def _differ(a: Sequence[Any], b: Sequence[Any], least: int = _OTHER_TONE) -> bool:
    return bool(np.abs(np.subtract(a, b, dtype=int)).max() > least)


def _is_on_page(inner: Separation, sheet: Sheet, channels: Channels, cut: Cut) -> bool:
    """Whether what was found on a rectangle is an object on a page, not a hole in a plate."""
    if not sheet.large or border(inner.mask).mean() > 0.25 or inner.mask.mean() < 1 / NOISE:
        return False
    if sheet.fills or sheet.ruled:
        return cut.photo or sheet_in(inner.mask) is None
    around = np.ones_like(cut.light)
    around[sheet.box] = False if sheet.beyond is None else sheet.beyond
    is_paper = border(cut.light[sheet.box]).mean() > 0.5 or sheet.beyond is not None
    if not (around := around & (cut.light != is_paper)).any():
        return False
    margin = [_tone(channel, around) for channel in channels]
    thing = [_tone(channel[sheet.box], inner.mask) for channel in channels]
    return bool(is_paper or min(margin) == 255) and _differ(thing, margin)


def _oriented(cut: Cut, foreground: Foreground) -> Separation:
    if cut.contrast is not None and is_busy(cut.contrast, cut.light):
        raise InputError(NO_OBJECT)
    if light_is_object(cut.light) if foreground == "auto" else foreground == "light":
        return Separation(cut.light, "light on dark", cut.threshold, cut.photo)
    return Separation(~cut.light, "dark on light", cut.threshold, cut.photo)
