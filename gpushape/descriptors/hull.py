"""Convex hulls by quickhull, with every open edge of every shape split in the same round."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.ragged import spread


@accelerated("hull", lambda vertices, *_: 2e-7 * len(vertices), ("cpu",))
def enclose(vertices: Tensor, bounds: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Runs of points -> boxes [B,4] as least x and y, then greatest; and the hulls' areas [B].

    Where `pixels` is set, the area is the number of pixel centres in the hull or on it.
    """
    count = len(bounds) - 1
    shape = torch.repeat_interleave(bounds.diff(), output_size=len(vertices))
    low, high = (
        torch.segment_reduce(vertices, extreme, offsets=bounds, unsafe=True, initial=initial)
        if len(vertices)
        else vertices.new_full((count, 2), initial)
        for extreme, initial in (("min", torch.inf), ("max", -torch.inf))
    )
    # From a whole number, so that pixel centres stay whole.
    start, end, owner = _hull_edges(vertices - low.floor()[shape], shape, count)
    (x0, y0), (x1, y1) = start.T, end.T
    areas = vertices.new_zeros(count).index_add_(
        0, owner, (x0 + x1) * (y1 - y0) / 2 * ~pixels[owner]
    )

    first_row = y0.minimum(y1).ceil()
    edge, nth = spread(((y0.maximum(y1).ceil() - first_row) * pixels[owner]).long())
    x = x0[edge] + (first_row[edge] + nth - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    centres = torch.where((y1 > y0)[edge], x.floor(), 1 - x.ceil())
    return torch.cat([low, high], 1), areas.index_add_(0, owner[edge], centres)


def _hull_edges(points: Tensor, shape: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The start [E,2], end [E,2] and shape [E] of each edge, with the hull to its left."""
    owner = shape.unique_consecutive()
    left, right = (_highest(sign * points[:, 0], shape, count)[owner] for sign in (-1, 1))
    start, end = points[left], points[right]
    edge, found = torch.searchsorted(owner, shape), [(start[:0], end[:0], owner[:0])]
    apex, end = end, start  # the first round splits a loop in two
    while len(owner):
        beyond_first = _height(points, start[edge], apex[edge]) > 0
        edge = edge.where(beyond_first, edge + len(owner))
        start, end, owner = torch.cat([start, apex]), torch.cat([apex, end]), owner.repeat(2)
        height = _height(points, start[edge], end[edge])
        outside = (height > 0).nonzero()[:, 0]
        points, edge = points[outside], edge[outside]
        highest = _highest(height[outside], edge, len(owner))
        is_open = highest < len(points)
        found.append((start[~is_open], end[~is_open], owner[~is_open]))
        start, end, owner, apex = (
            start[is_open],
            end[is_open],
            owner[is_open],
            points[highest[is_open]],
        )
        edge = (is_open.cumsum(0) - 1)[edge]
    start, end, owner = map(torch.cat, zip(*found, strict=True))
    return start, end, owner


def _height(points: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """How far each lies to the right of its edge, times the edge's length."""
    (x, y), (across, up) = (points - start).T, (end - start).T
    return x * up - y * across


def _highest(values: Tensor, group: Tensor, groups: int) -> Tensor:
    """The place of each group's first greatest value, or the number of values if it has none."""
    top = values.new_full([groups], -torch.inf).scatter_reduce_(0, group, values, "amax")
    places = (values == top[group]).nonzero()[:, 0]
    return places.new_full([groups], len(values)).scatter_reduce_(0, group[places], places, "amin")
