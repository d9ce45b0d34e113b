"""What surrounds a picture without being part of it: margins, frames and a scanner's edges.

All of it is judged on a bool picture [H,W] of what is unlike the border.
"""

from typing import NamedTuple

import numpy as np
import shapely
from PIL import Image, ImageDraw

from gpushape.geometry import trace
from gpushape.io.pictures.polarity import border

_SMALLEST = 64  # pixels a side: anything less is an icon
_THIN = 0.05  # of a side: how deep a frame or an edge may reach
_WIDE = 0.3  # and a margin
_LARGE = 0.7  # how much of both sides a page spans
_LINE = 0.015  # how thick a ruled line may be, and how far a side may stray from straight
_PROBES = 20  # along each side
_RING_POINTS = 2048


class Sheet(NamedTuple):
    """A rectangle that may be the picture proper."""

    box: tuple[slice, slice]
    fills: bool  # only a thin frame is left round it
    large: bool
    ruled: bool  # it is a line round an empty page
    beyond: np.ndarray | None = None  # bool: what it leaves of its box, if it lies askew

    def past_blur(self) -> "Sheet":
        """Without the rows into which a frame's tone fades, as they would pass for the page's."""
        depth = min(side.stop - side.start for side in self.box) // 200 + 1
        rows, columns = (slice(side.start + depth, side.stop - depth) for side in self.box)
        return self._replace(box=(rows, columns))


def is_clear_of_frames(box: tuple[int, int, int, int], shape: tuple[int, ...]) -> bool:
    """Whether what lies within (top, bottom, left, right) can be neither a page nor an edge."""
    (top, bottom, left, right), (height, width) = box, shape
    return (
        min(top, height - bottom) >= _strip_start(height)
        and min(left, width - right) >= _strip_start(width)
        and (bottom - top < _LARGE * height or right - left < _LARGE * width)
    )


def may_be_framed(light: np.ndarray, two_levels: bool) -> bool:
    """A quick look, at a few pixels, for a straight change of tone along the sides."""
    height, width = light.shape
    if min(height, width) < _SMALLEST:
        return False
    shares = [_light_shares(side) for side in _sides(light)]
    page = shares[0][0] + shares[1][0] + shares[2][0] + shares[3][0] > 2
    least, sign = 0.45 if two_levels else 0.15, -1 if page else 1
    for outermost, inside, past in shares:
        rise = sign * (past - outermost)  # in what is unlike the page
        if rise > 0.85 or rise <= -least or sign * (inside - past) >= least:
            return True
    return _has_rule(light, page, two_levels) and _has_rule(light.T, page, two_levels)


def _light_shares(side: np.ndarray) -> tuple[float, float, float]:
    """Of the rows at the top: the outermost, one just inside, and one past a frame."""
    depth, length = side.shape
    return (
        side[0].tobytes().count(1) / length,  # NumPy's own scalars are slow to work with
        side[depth // 100].tobytes().count(1) / length,
        side[int((_THIN + 0.01) * depth)].tobytes().count(1) / length,
    )


def _has_rule(light: np.ndarray, page: bool, thin: bool) -> bool:
    """Whether a long, level edge lies near the top. In two levels, only a thin line can be one."""
    height, width = light.shape
    band = light[: int(_WIDE * height), :: width // _PROBES]
    if not all((not page) in band[:, probe].tobytes() for probe in (6, -7)):  # a third along
        return False
    counts, rise = (band != page).sum(1), int(2 * _LINE * height) + 1
    if counts.max() < 0.6 * _PROBES or abs(counts[rise:] - counts[:-rise]).max() < 0.6 * _PROBES:
        return False
    return bool(not thin or np.count_nonzero(counts >= 0.6 * _PROBES) <= rise)


def sheet_in(unlike: np.ndarray) -> Sheet | None:
    """The piece that encloses most, if it has four straight sides."""
    contours = trace(unlike, points=_RING_POINTS, margin=False)
    ring, size = contours.points[0].numpy(), np.array(unlike.shape[::-1])  # as (x, y)
    extent, spacing = np.ptp(ring, axis=0), float(contours.perimeter) / _RING_POINTS
    if (extent < size / 4).any():
        return None
    limits = []
    for axis, inward in ((1, 1), (1, -1), (0, 1), (0, -1)):
        depths = ring[:, axis] * inward
        outer = depths[depths <= depths.min() + extent[axis] / 10]
        side = outer[np.abs(outer - np.median(outer)) <= _LINE * extent[axis] + 1]
        if len(side) * spacing < 0.85 * extent[1 - axis]:
            return None
        limits.append(int(np.quantile(side, 0.9) * inward + 0.5 + inward))  # past its soft edge
    top, bottom, left, right = limits
    box = slice(top, bottom), slice(left, right)
    margins = np.array([[left, top], size - (right, bottom)]) - 1
    inset = int(_LINE * extent.min()) + 1
    if not (inside := unlike[box][inset:-inset, inset:-inset]).size:
        return None
    large, ruled = (extent >= _LARGE * size).all(), border(inside).mean() < 0.1
    return Sheet(box, bool((margins <= _THIN * size).all()), bool(large), bool(ruled))


def paper_in(light: np.ndarray) -> Sheet | None:
    """In a photo, a light sheet that lies askew, or that only partly fills the scanner."""
    if np.count_nonzero(light) < 0.3 * light.size or border(light).mean() > 0.85:
        return None
    outline = shapely.Polygon(trace(light, margin=False).points[0].numpy())
    hull = outline.convex_hull
    straight = outline.area > 0.9 * shapely.minimum_rotated_rectangle(hull).area
    inner = hull.buffer(-2 - min(light.shape) / 200)  # past its soft edge
    if not straight or inner.area < 0.45 * light.size:
        return None
    left, top, right, bottom = (round(limit) for limit in inner.bounds)
    canvas = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(canvas).polygon(
        (shapely.get_coordinates(inner) - (left, top)).ravel().tolist(), 1
    )
    return Sheet(
        (slice(top, bottom), slice(left, right)), False, True, False, np.asarray(canvas) == 0
    )


def trimmed(shape: tuple[int, ...]) -> Sheet:
    """The picture without as much as a frame may take."""
    rows, columns = (slice(int(_THIN * n), n - int(_THIN * n)) for n in shape)
    return Sheet((rows, columns), True, True, False)


def edge_strips(unlike: np.ndarray, in_photo: bool) -> np.ndarray | None:
    """The pixels of strips that run along the sides.

    In a drawing, such a strip could be the bar of a tightly cropped T, whose stem would then reach
    from side to side.
    """
    rest, strips = unlike.copy(), np.zeros_like(unlike)
    for side, marked in zip(_sides(rest), _sides(strips), strict=True):
        band = side[: int(_THIN * len(side)) + 1]
        rooted = np.logical_and.accumulate(band[::-1])[::-1]  # reaches on into the picture
        shallow = band & ~rooted
        shallow &= shallow[: _strip_start(len(side))].any(0)
        if shallow.any(0).mean() >= (0.2 if in_photo else 0.5):
            ends = (len(band) - shallow[::-1].argmax(0) + len(side) // 300 + 1) * shallow.any(0)
            soft = (np.arange(len(band))[:, None] < ends) & ~rooted  # with its blurred edge
            marked[: len(band)] |= soft
            band &= ~soft
    top, bottom, left, right = reached = [side[0].any() for side in _sides(rest)]
    cropped = (top and bottom) or (left and right) or (any(reached) and rest.sum() < strips.sum())
    return strips if strips.any() and (in_photo or not cropped) else None


def _strip_start(depth: int) -> int:
    """Within how many pixels of a side an edge begins."""
    return depth // 100 + 2


def _sides(pixels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Views that have each side in turn at the top."""
    return pixels, pixels[::-1], pixels.T, pixels.T[::-1]
