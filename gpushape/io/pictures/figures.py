"""Knows a figure's plot from a plate with a hole, where no tag names the program that drew it."""

from itertools import pairwise

import numpy as np

from gpushape.io.pictures.frames import Sheet, sheet_in

_SMALLEST = 150  # pixels a side
_PROBES = 32  # along each side
_CENTRE, _SPAN = (0.505, 0.5125), (0.77, 0.775)  # of Matplotlib's default axes, as (y, x)
_STRETCHES = 8  # along a colour bar


def is_figure(channels: list[np.ndarray], light: np.ndarray) -> bool:
    """Whether a light page holds a plot. Quick looks for a margin and straight edges come first."""
    if min(light.shape) < _SMALLEST or not (light[0].all() and light[:, 0].all()):
        return False
    if not (_has_level_edge(light) and _has_level_edge(light.T)):
        return False
    sheet = sheet_in(~light)
    return sheet is not None and is_plot(sheet, channels, ~light)


def is_plot(sheet: Sheet, channels: list[np.ndarray], drawn: np.ndarray) -> bool:
    return _is_default_axes(sheet, drawn.shape) or _has_colour_bar(sheet, channels, drawn)


def _has_level_edge(light: np.ndarray) -> bool:
    probes = light[:, :: light.shape[1] // _PROBES]
    return bool((probes[2:] != probes[:-2]).sum(1).max() >= _PROBES / 4)


def _is_default_axes(sheet: Sheet, shape: tuple[int, ...]) -> bool:
    """Matplotlib puts them a little off centre, and a picture fills their height or their width."""
    starts, stops = np.array([(side.start, side.stop) for side in sheet.box]).T
    centred = np.abs((starts + stops) / 2 - np.multiply(_CENTRE, shape)) <= 1.5
    spanning = np.abs(stops - starts - np.multiply(_SPAN, shape)) <= 4 + 0.003 * max(shape)
    return bool(min(shape) >= _SMALLEST and centred.all() and spanning.any())


def _has_colour_bar(sheet: Sheet, channels: list[np.ndarray], drawn: np.ndarray) -> bool:
    """A long, narrow piece beside the plot, whose tone keeps changing, unlike a ruler's."""
    from scipy import ndimage

    beside = drawn.copy()
    beside[sheet.box] = False
    least = 0.3 * min(side.stop - side.start for side in sheet.box)
    for box in ndimage.find_objects(ndimage.label(beside, np.ones((3, 3)))[0]):
        width, length = sorted(side.stop - side.start for side in box)
        if length < max(least, 5 * width) or width < 5:
            continue
        bar = np.stack([channel[box] for channel in channels]).astype(np.int16)  # [C,H,W]
        middle = bar[:, :, width // 2] if bar.shape[1] == length else bar[:, width // 2]
        tones = [np.median(part, 1) for part in np.array_split(middle, _STRETCHES, 1)]
        if sum(np.abs(a - b).max() > 8 for a, b in pairwise(tones)) >= _STRETCHES - 2:
            return True
    return False
