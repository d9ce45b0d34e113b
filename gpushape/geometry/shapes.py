"""The batch in which shapes are stored, described and searched, and the way into it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import Ragged, spread
from gpushape.compute.tiling import parallel_tiles
from gpushape.geometry.arrays import ArrayLike, as_arrays, device_of, is_outline
from gpushape.geometry.contours import POINTS, Contours, Polygons, all_rings
from gpushape.geometry.lattice import as_complex, lattice_points, to_steps
from gpushape.geometry.resample import resample
from gpushape.geometry.rings import Edges, Rings, no_rings
from gpushape.geometry.trace import trace_parts

ShapesLike = ArrayLike | Contours | Sequence[Contours]


@dataclass(frozen=True)
class Codes(Columns):
    """What an index scans of a shape. Format 1 stored the first alone."""

    form: Tensor  # int8 [B,128]: the embedding, blind to pose
    pose: Tensor | None = None  # int8 [B,64]: what it looks like upright
    size: Tensor | None = None  # float32 [B]: the logarithm of its radius


@dataclass(frozen=True)
class Shapes(Columns):
    """Each shape's form on the lattice, and apart from it, its pose."""

    steps: Tensor  # int8 [B,200,2]: along the main ring; zeros if there is no shape
    frame: Tensor  # float64 [B,4]: the first point, then the lattice's unit x vector
    others: Ragged[Rings]
    pixelated: Tensor  # bool [B]
    margin: Tensor | None = None  # int8 [B,80]; zeros where it is not known
    # An index's model adds these. The second has a row for each shape that has other rings.
    codes: Codes | None = None
    outer_codes: Ragged[Codes] | None = None

    @classmethod
    def of(cls, shapes: ShapesLike, device: torch.device | None = None) -> Self:
        contours = as_contours(shapes, device)

        def pack(tile: slice) -> Any:
            some = contours[tile]
            steps, frame = to_steps(some.points)
            return cls(steps, frame, Rings.of(some.others, frame), some.pixelated, some.margin)

        return cls.cat(parallel_tiles(pack, len(contours), 1 << 14, contours.device))

    @classmethod
    def of_outlines(cls, steps: Tensor, frame: Tensor) -> Self:
        others = Rings.of(no_rings(len(steps), steps.device), frame)
        return cls(steps, frame, others, others.counts.bool())

    def outer(self) -> Self:
        """The main rings alone."""
        if not len(self.others.values):
            return self
        bare = self.of_outlines(self.steps, self.frame)
        codes = outer_codes(self.codes, self.outer_codes)
        return replace(bare, pixelated=self.pixelated, margin=self.margin, codes=codes)

    @property
    def valid(self) -> Tensor:
        return self.steps.flatten(1).bool().any(1)

    @property
    def has_margin(self) -> Tensor:
        return self.valid & False if self.margin is None else self.margin.bool().any(1)

    def lattice(self) -> Tensor:
        """The outlines int32 [B,200,2] in the standard pose."""
        return lattice_points(self.steps)

    def rings(self) -> list[list[Tensor]]:
        """Each shape's rings in the coordinates of its source, the main one first."""
        return all_rings(self.outlines(), self.polygons())

    def outlines(self) -> Tensor:
        """The outlines float64 [B,200,2] in the coordinates of their sources."""
        return self.placed(self.lattice())

    def edges(self) -> Edges:
        if not len(rings := self.others.values):  # the usual case, spared a dozen operations
            return Edges(self.frame[:0, :2], self.frame[:0, :2], self.others.bounds())
        return Edges(*rings.edges(), rings.steps.bounds()[self.others.bounds()])

    def ring_gaps(self, other: Self) -> Tensor:
        """Row by row, the most that points of the other rings differ on the lattice, or inf."""
        ours, theirs = self.edges(), other.edges()
        alike = ours.bounds.diff() == theirs.bounds.diff()
        row, place = spread(ours.bounds.diff() * alike)
        apart = ours.start[ours.bounds[row] + place] - theirs.start[theirs.bounds[row] + place]
        gaps = torch.where(alike, 0, torch.inf).double()
        return gaps.scatter_reduce_(0, row, apart.abs().amax(1), "amax")

    def polygons(self) -> Polygons:
        """The other rings, in the coordinates of their sources."""
        steps = self.others.values.steps
        origin, unit = as_complex(self.frame.view(-1, 2, 2))[self.others.rows()[steps.rows()]].T
        points = torch.view_as_real(as_complex(self.edges().start) * unit + origin)
        return Ragged(self.others.counts.long(), Ragged(steps.counts.long(), points))

    def placed(self, points: Tensor) -> Tensor:
        """Points [B,n,2] on each shape's lattice -> the same in its source's coordinates."""
        origin, unit = as_complex(self.frame.view(-1, 2, 1, 2)).unbind(1)
        return torch.view_as_real(as_complex(points) * unit + origin)


def outer_codes(codes: Codes | None, own: Ragged[Codes] | None) -> Codes | None:
    """The codes of the main rings alone, which for most shapes are the whole shape's."""
    if codes is None or own is None or not len(own.values):
        return codes
    rows = torch.arange(len(codes), device=codes.device)
    return Codes.cat([codes, own.values])[
        rows.where(own.counts == 0, len(rows) + own.bounds()[:-1])
    ]


def as_contours(
    shapes: ShapesLike, device: torch.device | None = None, margin: bool = True
) -> Contours:
    """Masks, outlines, a sequence that mixes them, or `Contours` -> `Contours` of 200 points.

    The work is done where the shapes are, and the result is moved to `device` if one is given.
    """
    if device is not None:
        return as_contours(shapes, None, margin).to(device)
    if isinstance(shapes, list | tuple) and {type(shape) for shape in shapes} == {Contours}:
        return Contours.cat(list(map(as_contours, shapes)))
    if isinstance(shapes, Contours):
        ready = shapes.points.shape[1] == POINTS
        return (
            shapes
            if ready
            else replace(shapes, points=resample(shapes.points, margin=False).points)
        )
    arrays = as_arrays(cast(ArrayLike, shapes))
    outline = [is_outline(shape) for shape in ([arrays] if isinstance(arrays, Tensor) else arrays)]
    if not any(outline):
        return trace_parts(arrays, POINTS, margin, whole=True)
    if all(outline):
        return resample(arrays, margin=margin)
    # Each kind leaves blanks for the other, so that errors name the right item.
    blank = torch.zeros(0, 2, device=device_of(arrays))
    masks = [blank if is_outline(shape) else shape for shape in arrays]
    traced = trace_parts(masks, POINTS, margin, whole=True)
    sampled = resample([shape if is_outline(shape) else blank for shape in arrays], margin=margin)
    rows = [item + len(arrays) * second for item, second in enumerate(outline)]
    return Contours.cat([traced, sampled])[rows]
