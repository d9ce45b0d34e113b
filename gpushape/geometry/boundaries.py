"""Boundaries that move smoothly with an outline's points or a soft mask's values.

They are `Polygons` with complex vertices. A shape's first ring is its main one, and an empty shape
has no ring.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.ragged import Ragged, spread
from gpushape.compute.tiling import tile_results
from gpushape.errors import InputError
from gpushape.geometry.contours import Contours, Polygons
from gpushape.geometry.cracks import find_cracks
from gpushape.geometry.lattice import as_complex
from gpushape.geometry.resample import FLAT
from gpushape.geometry.trace import find_loops

# Added to both pixels' distances from the level. On a nearly flat mask, as an untrained network
# gives, the boundary would otherwise move without limit for the least change of a value.
_FLATTEST = 0.02
_STEEPEST = 1e6  # stands in for an infinite logit
_SMOOTHING = 4  # passes over a mask's boundary, whose staircase is no part of the shape


def outline_boundaries(outlines: Tensor, first_item: int) -> Polygons:
    """Of [B,P,2]. Errors count the outlines from `first_item`."""
    z = as_complex(outlines)
    with torch.no_grad():
        spokes, edges = z - z[:, :1], z.roll(-1, 1) - z
        area, perimeter = cross(spokes, edges).sum(1) / 2, edges.abs().sum(1)
    if len(spoiled := (~(perimeter < 1e100)).nonzero()):
        item = first_item + int(spoiled[0])
        raise InputError(f"outline {item} has a coordinate that is NaN, infinite or above 1e100")
    valid = area.abs() > FLAT * perimeter.square()
    kept = z[valid]
    sizes = torch.full([len(kept)], outlines.shape[1], device=outlines.device)
    return Ragged(valid.long(), Ragged(sizes, kept.flatten()))


def contour_boundaries(contours: Contours, outer_only: bool) -> Polygons:
    count, points, _ = contours.points.shape
    main = Ragged(contours.valid * points, contours.points[contours.valid].flatten(0, 1))
    others = contours.others[: 0 if outer_only else count]
    shapes = _gathered(main, others.values, others.rows())
    return Ragged(shapes.counts, Ragged(shapes.values.counts, as_complex(shapes.values.values)))


def mask_boundaries(masks: Tensor, level: float, outer_only: bool) -> Polygons:
    """The rings that `trace` finds above `level` in [B,H,W], placed by the pixels' values."""
    _, height, width = masks.shape
    others = slice(0 if outer_only else None)

    def trace_tile(tile: slice) -> Polygons:
        some = masks.detach()[tile]
        sizes = torch.tensor([height, width], device=masks.device).repeat(len(some), 1)
        inside = some if level == 0.5 else some > level  # tracing cuts floats at a half
        main, found, *_ = find_loops(sizes, find_cracks(sizes, inside, tile.start), not outer_only)
        return _gathered(main, found.vertices[others], found.shape[others])

    shapes = joined(tile_results(trace_tile, len(masks), 2 * height * width, masks.device))
    cracks = _every_crack(shapes.values)
    points = cracks.values.double()
    if masks.is_floating_point():
        points = _between_pixels(points, shapes.rows()[cracks.rows()], masks, level)
    z, ahead = torch.view_as_complex(points), following(cracks)
    for _ in range(_SMOOTHING):
        z = (z + z.gather(0, ahead)) / 2
    return Ragged(shapes.counts, Ragged(cracks.counts, z))


def joined(batches: Sequence[Polygons]) -> Polygons:
    if len(batches) == 1:
        return batches[0]
    columns = ((shapes.counts, shapes.values.counts, shapes.values.values) for shapes in batches)
    rings, sizes, vertices = map(torch.cat, zip(*columns, strict=True))
    return Ragged(rings, Ragged(sizes, vertices))


def following(rings: Ragged[Tensor]) -> Tensor:
    """int64 [V]: the next vertex round each ring."""
    bounds = rings.bounds()
    ahead = torch.arange(1, len(rings.values) + 1, device=rings.device)
    return ahead.index_copy_(0, bounds[1:] - 1, bounds[:-1])


def cross(a: Tensor, b: Tensor) -> Tensor:
    return (a.conj() * b).imag


def sums(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """[V] -> [count]: the total of each row's values."""
    return values.new_zeros(count).scatter_add(0, rows, values)


def even_points(rings: Ragged[Tensor], counts: Tensor) -> Ragged[Tensor]:
    """Cuts each ring into `counts` [R] arcs of one length, and gives each arc's mean position.

    Unlike a sample, a mean depends on every vertex, and has no kink as a vertex slides past.
    """
    z, bounds, owner = rings.values, rings.bounds(), rings.rows()
    edge = z.gather(0, following(rings)) - z
    length = edge.abs()
    # Each ring is moved to the origin and made 1 long, so that running sums lose nothing of any.
    origin, perimeter = z[bounds[:-1]].detach(), sums(length, owner, len(rings))
    unit = perimeter.reciprocal().gather(0, owner)
    z, edge, length = (z - origin[owner]) * unit, edge * unit, length * unit
    reached = F.pad(length.cumsum(0), (1, 0))
    swept = F.pad(((z + edge / 2) * length).cumsum(0), (1, 0))  # the integral of position

    ring, place = spread(counts)
    arc = ring + place.double() / counts[ring]
    on = torch.searchsorted(reached.detach(), arc, right=True).sub_(1)
    on = on.clamp_(bounds[ring], bounds[ring + 1] - 1)
    past = arc - reached.gather(0, on)
    share = past / length.gather(0, on).clamp(min=1e-12)
    integral = swept.gather(0, on) + past * (z.gather(0, on) + edge.gather(0, on) * (share / 2))
    means = torch.cat([integral, swept[-1:]]).diff() * (perimeter * counts).gather(0, ring)
    return Ragged(counts, means + origin[ring])


def _gathered(main: Ragged[Tensor], others: Ragged[Tensor], owners: Tensor) -> Polygons:
    """From a run of vertices for each shape, and other rings with the rows of their shapes."""
    present = main.counts.nonzero()[:, 0]
    rings, rows = Ragged(main.counts[present], main.values), torch.cat([present, owners])
    if len(owners):
        rings = Ragged.cat([rings, others]).index_select(0, rows.argsort(stable=True))
    return Ragged(rows.bincount(minlength=len(main)), rings)


def _every_crack(rings: Ragged[Tensor]) -> Ragged[Tensor]:
    """Tracing gives only the ends of a level run of cracks, and may repeat them or add corners."""
    start = rings.values
    along = start.index_select(0, following(rings)) - start
    on_crack = start[:, 0].frac().bool() != start[:, 1].frac().bool()
    cracks = torch.maximum(*along.abs().T).ceil().long() * on_crack
    edge, nth = spread(cracks)
    middles = start.index_select(0, edge) + along.sign().index_select(0, edge) * nth[:, None]
    return Ragged(sums(cracks, rings.rows(), len(rings)), middles)


def _between_pixels(middles: Tensor, row: Tensor, masks: Tensor, level: float) -> Tensor:
    """Moves each crack's midpoint [V,2] to where the values of its two pixels cross the level."""
    _, height, width = masks.shape
    sides = torch.stack([middles.floor(), middles.ceil()])  # [2,V,2]
    x, y = sides.long().unbind(2)
    between = (x[0] >= 0) & (y[0] >= 0) & (x[1] < width) & (y[1] < height)  # and not on the frame
    pixels = ((row * height + y) * width + x) * between
    values = masks.flatten().gather(0, pixels.flatten()).view_as(pixels).double()
    first, second = (values - level).abs().clamp(max=_STEEPEST) * between + _FLATTEST
    return sides[0] + (sides[1] - sides[0]) * (first / (first + second))[:, None]
