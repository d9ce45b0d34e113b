"""Shapes as their rings were traced or given, before any sampling: what is measured."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import Ragged
from gpushape.geometry.arrays import Arrays, device_of, is_outline
from gpushape.geometry.contours import Contours, Polygons
from gpushape.geometry.resample import vertices_of
from gpushape.geometry.rings import no_rings
from gpushape.geometry.shapes import Shapes
from gpushape.geometry.trace import loops_of

_COUNTED = ("area", "perimeter", "holes", "parts")


@dataclass(frozen=True)
class Regions(Columns):
    """Each shape's main ring comes first, and its holes run the other way round."""

    rings: Polygons  # float64
    pixels: Tensor  # bool [B]: the rings are a mask's, through the midpoints of its cracks
    # These four are float64 [B]: what is known better than the rings show it, and otherwise NaN.
    area: Tensor
    perimeter: Tensor
    holes: Tensor
    parts: Tensor
    touches_border: Tensor | None  # bool [B]

    @classmethod
    def of_rings(cls, rings: Polygons) -> Self:
        no = torch.zeros_like(rings.counts, dtype=torch.bool)
        unknown = torch.full([4, len(no)], torch.nan, dtype=torch.float64, device=no.device)
        return cls(rings, no, unknown[0], unknown[1], unknown[2], unknown[3], no.clone())

    @classmethod
    def of_arrays(cls, arrays: Arrays, first_item: int = 0, whole: bool = True) -> Self:
        """Masks, outlines or both. Errors count them from `first_item`."""
        outline = [
            is_outline(array) for array in (arrays[:1] if isinstance(arrays, Tensor) else arrays)
        ]
        blank = torch.zeros(0, 2, device=device_of(arrays))
        if all(outline):
            main = vertices_of(arrays if outline else blank[:, None], first_item, blank.device)
            return cls.of_rings(_main_first(main, no_rings(len(main), main.device)))
        if any(outline):  # each kind leaves blanks for the other
            masks = [blank.bool() if is_outline(array) else array for array in arrays]
            outlines = [array if is_outline(array) else blank for array in arrays]
            both = cls.cat([cls.of_arrays(kind, first_item, whole) for kind in (masks, outlines)])
            return both[[item + len(arrays) * second for item, second in enumerate(outline)]]
        loops = loops_of(arrays, first_item, whole)
        counts = loops.others.shape.bincount(minlength=len(arrays))
        plain = cls.of_rings(_main_first(loops.main, Ragged(counts, loops.others.vertices)))
        return replace(plain, pixels=~plain.pixels).knowing(loops._asdict())

    @classmethod
    def of_contours(cls, contours: Contours) -> Self:
        return cls._of_samples(contours.points, contours.others).knowing(vars(contours))

    @classmethod
    def of_shapes(cls, shapes: Shapes) -> Self:
        return replace(cls._of_samples(shapes.outlines(), shapes.polygons()), touches_border=None)

    @classmethod
    def _of_samples(cls, outlines: Tensor, others: Polygons) -> Self:
        sizes = torch.full([len(outlines)], outlines.shape[1], device=outlines.device)
        return cls.of_rings(_main_first(Ragged(sizes, outlines.flatten(0, 1)), others))

    def knowing(self, facts: Mapping[str, Any]) -> Self:
        """With those of the columns from `area` to `touches_border` that `facts` has."""
        known = {name: facts[name].double() for name in _COUNTED if name in facts}
        return replace(self, **known, touches_border=facts["touches_border"].bool())

    def vertices(self) -> Ragged[Tensor]:
        """Those of all a shape's rings, as one run."""
        rings = self.rings.values
        return Ragged(rings.bounds()[self.rings.bounds()].diff(), rings.values)

    def main_rings(self) -> Ragged[Tensor]:
        rings = self.rings.values
        return rings if len(rings) == len(self) else rings[self.rings.bounds()[:-1]]

    def with_vertices(self, vertices: Tensor) -> Self:
        return replace(
            self, rings=replace(self.rings, values=Ragged(self.rings.values.counts, vertices))
        )


def following(bounds: Tensor, count: int) -> Tensor:
    """For `count` vertices of rings laid end to end, the place of the next on its ring."""
    places = torch.arange(1, count + 1, device=bounds.device)
    ring = torch.repeat_interleave(bounds.diff(), output_size=count)
    return places.where(places < bounds[1:][ring], bounds[ring])


def _main_first(main: Ragged[Tensor], others: Polygons) -> Polygons:
    rings = Ragged(main.counts, main.values.double())
    if len(further := others.values):
        owners = torch.cat([torch.arange(len(main), device=main.device), others.rows()])
        rings = Ragged.cat([rings, Ragged(further.counts, further.values.double())])
        rings = rings[owners.argsort(stable=True)]
    return Ragged(others.counts + 1, rings)
