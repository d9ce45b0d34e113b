"""The batch in which shapes are stored, described and searched, and the way into it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import tile_results
from gpushape.geometry.arrays import ArrayLike, as_arrays, device_of, is_outline
from gpushape.geometry.contours import POINTS, Contours
from gpushape.geometry.lattice import as_complex, lattice_points, to_steps
from gpushape.geometry.resample import resample
from gpushape.geometry.trace import trace

ShapesLike = ArrayLike | Contours | Sequence[Contours]


@dataclass(frozen=True)
class Shapes(Columns):
    """Each shape's form on the lattice, and apart from it, its pose."""

    steps: Tensor  # int8 [B,200,2]: from each point to the next; zeros if there is no shape
    frame: Tensor  # float64 [B,4]: the first point, then the lattice's unit x vector
    codes: Tensor | None = None  # int8 [B,D], once an index's model has encoded them

    @classmethod
    def of(cls, shapes: ShapesLike, device: torch.device | None = None) -> Self:
        contours = as_contours(shapes, device)

        def pack(tile: slice) -> Any:
            return cls(*to_steps(contours.points[tile]))

        return cls.cat(tile_results(pack, len(contours), 1 << 14, contours.device))

    @property
    def valid(self) -> Tensor:
        return self.steps.flatten(1).bool().any(1)

    def lattice(self) -> Tensor:
        """The outlines int32 [B,200,2] in the standard pose."""
        return lattice_points(self.steps)

    def outlines(self) -> Tensor:
        """The outlines float64 [B,200,2] in the coordinates of their sources."""
        return self.placed(self.lattice())

    def placed(self, points: Tensor) -> Tensor:
        """Points [B,n,2] on each shape's lattice -> the same in its source's coordinates."""
        origin, unit = as_complex(self.frame.view(-1, 2, 1, 2)).unbind(1)
        return torch.view_as_real(as_complex(points) * unit + origin)


def as_contours(shapes: ShapesLike, device: torch.device | None = None) -> Contours:
    """Masks, outlines, a sequence that mixes them, or `Contours` -> `Contours` of 200 points.

    The work is done where the shapes are, and the result is moved to `device` if one is given.
    """
    if device is not None:
        return as_contours(shapes).to(device)
    if isinstance(shapes, list | tuple) and {type(shape) for shape in shapes} == {Contours}:
        return Contours.cat(list(map(as_contours, shapes)))
    if isinstance(shapes, Contours):
        ready = shapes.points.shape[1] == POINTS
        return shapes if ready else replace(shapes, points=resample(shapes.points).points)
    arrays = as_arrays(cast(ArrayLike, shapes))
    outline = [is_outline(shape) for shape in ([arrays] if isinstance(arrays, Tensor) else arrays)]
    if not any(outline):
        return trace(arrays)
    if all(outline):
        return resample(arrays)
    # Each kind leaves blanks for the other, so that errors name the right item.
    blank = torch.zeros(0, 2, device=device_of(arrays))
    traced = trace([blank if is_outline(shape) else shape for shape in arrays])
    sampled = resample([shape if is_outline(shape) else blank for shape in arrays])
    rows = [item + len(arrays) * second for item, second in enumerate(outline)]
    return Contours.cat([traced, sampled])[rows]
