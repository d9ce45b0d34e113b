"""A shape's other rings: its holes, and the outlines of its further parts.

They run as the main ring does, with the shape on the same side, so a hole's area is negative.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.dispatch import accelerated
from gpushape.compute.ragged import Ragged, spread
from gpushape.compute.tiling import tile_results
from gpushape.geometry.contours import POINTS, Polygons
from gpushape.geometry.lattice import as_complex
from gpushape.geometry.sampling import sample_rings

NOISE = 200  # a ring that encloses this many times less than the main one is a speck or a pinhole
MOST_RINGS = 255  # the largest are kept
POINT_BUDGET = 256  # beyond it, points spread farther apart than on the main ring
FEWEST_POINTS = 8
ROUNDING = 0.4863  # of a ring's number of points: off centre, where regular figures would tie
_LONGEST_STEP = 125


class Found(NamedTuple):
    """Rings as a tracer or a reader finds them, shape after shape."""

    vertices: Ragged[Tensor]  # a run of [2] for each ring
    shape: Tensor  # int64 [R]: the row that each belongs to
    area: Tensor  # [R]; negative for a hole


class Edges(NamedTuple):
    """The edges of each shape's other rings, ring after ring, on its lattice."""

    start: Tensor  # float64 [E,2]
    end: Tensor  # float64 [E,2]
    bounds: Tensor  # int64 [B+1]


@dataclass(frozen=True)
class Rings(Columns):
    """Rings on their shape's lattice, or on every nth line of it if their steps are long."""

    anchors: Tensor  # float32 [R,3]: the first point, then that n
    steps: Ragged[Tensor]  # a run of int8 [2] for each ring

    @classmethod
    def of(cls, others: Polygons, frame: Tensor) -> Ragged[Self]:
        counts, rings = others.counts.to(torch.uint8), others.values
        sizes = rings.counts.to(torch.uint8)
        if not len(rings):
            none = frame.new_zeros(0, 3)
            return Ragged(counts, cls(none.float(), Ragged(sizes, none[:, :2].to(torch.int8))))
        ring, bounds = rings.rows(), rings.bounds()
        origin, unit = as_complex(frame.view(-1, 2, 2))[others.rows()[ring]].unbind(1)
        points = torch.view_as_real((as_complex(rings.values) - origin) / unit).clamp(-1e30, 1e30)
        following = torch.arange(1, len(ring) + 1, device=ring.device)
        following[bounds[1:] - 1] = bounds[:-1]
        lengths = (points[following] - points).norm(dim=1)
        longest = torch.segment_reduce(lengths, "max", offsets=bounds, unsafe=True)
        coarseness = (longest / _LONGEST_STEP).ceil().clamp(min=1)[:, None]
        first = points[bounds[:-1]].round()
        rounded = ((points - first[ring]) / coarseness[ring]).round()
        steps = Ragged(sizes, (rounded[following] - rounded).to(torch.int8))
        return Ragged(counts, cls(torch.cat([first, coarseness], 1).float(), steps))

    def edges(self) -> tuple[Tensor, Tensor]:
        """The start and the end of every edge, float64 [E,2] each."""
        anchors, steps = self.anchors.double()[self.steps.rows()], self.steps.values
        reached = steps.T.cumsum(1).T  # every ring closes, so each starts from 0
        first, coarseness = anchors[:, :2], anchors[:, 2:]
        return first + (reached - steps) * coarseness, first + reached * coarseness


def no_rings(count: int, device: torch.device) -> Polygons:
    counts = torch.zeros(count, dtype=torch.int64, device=device)
    return Ragged(counts, Ragged(counts[:0], counts.new_zeros(0, 2, dtype=torch.float64)))


def sample_others(found: Found, perimeter: Tensor) -> Polygons:
    """Each shape's rings, largest first, with points as far apart as on its main ring [B]."""
    if not len(found.shape):
        return no_rings(len(perimeter), perimeter.device)
    return spaced_rings(perimeter, found)


@accelerated("rings", lambda perimeter, found: 1e-5 * len(found.shape), ("cpu",))
def spaced_rings(perimeter: Tensor, found: Found) -> Polygons:
    order = found.area.abs().argsort(descending=True, stable=True)
    order = order[found.shape[order].argsort(stable=True)]
    counts = found.shape.bincount(minlength=len(perimeter))
    order = order[spread(counts)[1] < MOST_RINGS]
    kept = Ragged(counts.clamp(max=MOST_RINGS), found.vertices[order])
    heading = Ragged(kept.counts, torch.where(found.area[order] < 0, -1, 1))

    def sample(tile: slice) -> Polygons:
        shapes = kept[tile]
        shape, rings = shapes.rows(), shapes.values
        dense, _, length = sample_rings(rings.values, rings.bounds(), POINTS)
        total = torch.zeros_like(perimeter[tile]).index_add_(0, shape, length)
        spacing = (perimeter[tile] / POINTS).maximum(total / POINT_BUDGET)[shape]
        # In fours, so that a square gets the same points whichever corner is its start.
        sizes = ((length / (4 * spacing) + ROUNDING).long() * 4).clamp(FEWEST_POINTS, POINTS)
        ring, place = spread(sizes)
        along, size = place * POINTS * heading[tile].values[ring], sizes[ring]
        before, past = along // size, (along % size).double() / size
        points = dense[ring, before % POINTS].lerp(
            dense[ring, (before + 1) % POINTS], past[:, None]
        )
        return Ragged(shapes.counts, Ragged(sizes, points))

    item_bytes = (32 * POINTS * kept.counts).tolist()
    return Ragged.cat(tile_results(sample, len(kept), item_bytes, perimeter.device))
