"""Morphological closing with a disk, for masks and for outlines."""

import math
from dataclasses import replace
from numbers import Integral
from typing import cast, overload

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.dispatch import repays
from gpushape.compute.tiling import map_tiles, tiled
from gpushape.errors import InputError
from gpushape.geometry.arrays import ArrayLike, as_arrays, foreground, is_outline
from gpushape.geometry.contours import Contours
from gpushape.geometry.kernels.closing_bits import close_bit_planes
from gpushape.geometry.raster import rasterize
from gpushape.geometry.rings import no_rings
from gpushape.geometry.shapes import Shapes, ShapesLike, as_contours
from gpushape.geometry.trace import trace

HULL_AREA = 5000.0  # pixels; the size at which the paper's disks apply
MAX_REACH = 512  # of radius × times
MAX_HULL_AREA = 4e6
_LONGEST = 8  # a needle is drawn no longer than this many times √(hull area)
_NUDGE = 0.3137  # pixels; keeps the start off the line between two columns
_BIT_PLANES_PRICE = 0.03  # seconds that Kornia may take; bit planes need no compiling


@overload
def close(shapes: Contours, radius: int = 2, times: int = 4) -> Contours: ...
@overload
def close(shapes: ShapesLike, radius: int = 2, times: int = 4, *, hull_area: float) -> Contours: ...
@overload
def close(
    shapes: ShapesLike, radius: int = 2, times: int = 4, hull_area: float | None = None
) -> Tensor | list[Tensor] | Contours: ...
@cpu_for_mps
def close(
    shapes: ShapesLike, radius: int = 2, times: int = 4, hull_area: float | None = None
) -> Tensor | list[Tensor] | Contours:
    """Fills narrow gaps: dilates `times` times by a disk of `radius` pixels, then erodes as often.

    Masks come back as bool masks of the same sizes, closed as if on an endless background.
    Outlines, and masks when `hull_area` is given, are first scaled so that their convex hull has
    that area (5,000 by default), and their main rings come back as `Contours` in their own
    coordinates.

    >>> bool((close(masks) >= masks).all())
    True
    """
    whole = isinstance(radius, Integral) and isinstance(times, Integral)
    if not whole or radius < 0 or times < 1 or max(radius, 1) * times > MAX_REACH:
        raise InputError(
            f"closing needs integers: radius ≥ 0, times ≥ 1 and radius × times ≤ {MAX_REACH}, "
            f"but got radius {radius} and times {times}"
        )
    if hull_area is not None and not 1 <= hull_area <= MAX_HULL_AREA:
        raise InputError(f"hull_area must be from 1 to {MAX_HULL_AREA:,.0f}, not {hull_area}")
    if hull_area is None and not isinstance(shapes, Contours):
        batch = as_arrays(cast(ArrayLike, shapes))
        if isinstance(batch, Tensor) and not is_outline(batch):
            return close_masks(batch, radius, times).view(getattr(shapes, "shape", batch.shape))
        if isinstance(batch, list) and not any(map(is_outline, batch)):
            masks = [foreground(mask, item) for item, mask in enumerate(batch)]
            return [close_masks(mask[None], radius, times)[0] for mask in masks]

    contours = as_contours(shapes, margin=False)
    packed = Shapes.of(contours)  # in the standard pose, the result does not depend on rotation
    closed = close_outlines(packed.lattice(), radius, times, hull_area or HULL_AREA)
    points, size = packed.placed(closed.points), packed.frame[:, 2:].norm(dim=1)
    return replace(
        closed,
        points=points * contours.valid[:, None, None],
        valid=contours.valid,
        area=closed.area * size.square() * contours.valid,
        perimeter=closed.perimeter * size * contours.valid,
        touches_border=contours.touches_border,
        pixelated=contours.pixelated,
        far_corner=contours.far_corner,
    )


def close_masks(masks: Tensor, radius: int, times: int) -> Tensor:
    """[B,H,W] -> bool [B,H,W]."""
    count, height, width = masks.shape
    padded = (height + 2 * radius * times) * (width + 2 * radius * times)
    seconds = 2e-9 * count * padded * (2 * radius + 1) ** 2 * times
    on_bits = not masks.numel() or repays("closing", seconds, _BIT_PLANES_PRICE)
    closing = close_bit_planes if on_bits else close_with_kornia

    def close_tile(tile: slice) -> Tensor:
        return closing(foreground(masks[tile], tile.start), disk(radius), times)

    return map_tiles(close_tile, count, (4 if on_bits else 16) * padded, masks.device)


def close_with_kornia(masks: Tensor, element: Tensor, times: int) -> Tensor:
    """The definition: bool [B,H,W], closed by the bool structuring `element` [k,k]."""
    from kornia.morphology import dilation, erosion

    # Without this much room, the frame would hold on to whatever the dilation pushed against it.
    margin = len(element) // 2 * times + 1
    image = F.pad(masks[:, None].float(), (margin,) * 4)
    for operation in [dilation] * times + [erosion] * times:
        image = operation(image, element.to(image), engine="shift")
    return image[:, 0, margin:-margin, margin:-margin] > 0.5


def disk(radius: int) -> Tensor:
    """The Euclidean disk, bool [2r+1,2r+1]."""
    offset = torch.arange(-radius, radius + 1, device="cpu")
    return offset[:, None].square() + offset.square() <= radius**2


def close_outlines(points: Tensor, radius: int, times: int, hull_area: float) -> Contours:
    """Draw polygons [B,n,2] at the given hull area, close them, and trace them again."""
    polygons = points.double()
    extent = (polygons.amax(1) - polygons.amin(1)).amax(1).clamp(min=1e-9)
    scale = (hull_area / convex_hull_area(polygons)).sqrt()
    scale = scale.minimum(_LONGEST * math.sqrt(hull_area) / extent)[:, None, None]
    nudge = polygons.new_tensor([_NUDGE, 0])
    drawn = polygons * scale + nudge
    corner = drawn.amin(1, keepdim=True).floor()  # whole pixels draw the same on any canvas
    drawn = drawn - corner
    sizes = drawn.amax(1).ceil().long() + 1
    order = sizes[:, 0].argsort()  # shapes of like length share a canvas

    def close_tile(tile: slice) -> Contours:
        width, height = sizes[order[tile]].amax(0).tolist()
        masks = rasterize(drawn[order[tile]], (height, width), strokes=True)
        return trace(close_masks(masks, radius, times), margin=False)

    tiles = list(tiled(close_tile, len(points), int(24 * hull_area), points.device))
    closed = Contours.cat(tiles or [trace(points[:, :1, :1], margin=False)])[order.argsort()]
    return replace(
        closed,
        points=(closed.points + corner - nudge) / scale,
        others=no_rings(len(closed), closed.device),
        area=closed.area / scale.flatten().square(),
        perimeter=closed.perimeter / scale.flatten(),
    )


def convex_hull_area(polygons: Tensor, directions: int = 96) -> Tensor:
    """float64 [B,n,2] -> [B]: the area within the outermost vertices in many directions."""
    # Offset from the axes, along which whole edges would tie.
    angle = torch.arange(0.5, directions, dtype=polygons.dtype, device=polygons.device)
    angle *= 2 * math.pi / directions
    compass = torch.stack([angle.cos(), angle.sin()], 1)

    def area(tile: slice) -> Tensor:
        outermost = (compass @ polygons[tile].mT).argmax(2)  # [B,directions]
        x, y = polygons[tile].take_along_dim(outermost[..., None], 1).unbind(2)
        return (x * y.roll(-1, 1) - y * x.roll(-1, 1)).sum(1).abs() / 2

    return map_tiles(area, len(polygons), 8 * directions * polygons.shape[1], polygons.device)
