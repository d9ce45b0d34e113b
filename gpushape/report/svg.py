"""Shapes as short SVG paths."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import shapely
import torch

Outline = torch.Tensor | np.ndarray  # [P,2] as (x, y), y down
Drawn = Outline | Sequence[Outline]  # or all of a shape's rings; holes run the other way

SIDE = 400  # of the view box; whole steps in it are a third of a pixel on a card
_UNSEEN = 0.5  # steps: a point that strays less from a straight line is left out


class View(NamedTuple):
    """The square of a shape's plane that fills the view box."""

    corner: np.ndarray  # [2]
    side: float

    @classmethod
    def around(cls, shape: Drawn, filled: float = 0.96, least: float = 0) -> Self:
        low, high = box_of(shape)
        side = max((high - low).max() / filled, least) or 1
        return cls((low + high - side) / 2, side)

    def placed(self, points: np.ndarray) -> np.ndarray:
        return (points - self.corner) * (SIDE / self.side)


def as_array(outline: Outline) -> np.ndarray:
    return torch.as_tensor(outline).detach().to("cpu", torch.float64).numpy()


def as_rings(shape: Drawn) -> list[np.ndarray]:
    return [as_array(ring) for ring in (shape if isinstance(shape, Sequence) else [shape])]


def box_of(shape: Drawn) -> tuple[np.ndarray, np.ndarray]:
    points = np.concatenate(as_rings(shape))
    return points.min(0), points.max(0)


def path(shape: Drawn, view: View | None = None) -> str:
    """Path data for the rings, in whole relative steps. By default they fill the view box."""
    view = view or View.around(shape)
    return "".join(_loop(view.placed(ring)) for ring in as_rings(shape))


def _loop(points: np.ndarray) -> str:
    line = shapely.simplify(shapely.linestrings(points), _UNSEEN, preserve_topology=False)
    grid = shapely.get_coordinates(line).round().astype(int)
    steps = np.diff(grid, axis=0)
    moves = " ".join(map(str, steps[steps.any(1)].ravel().tolist())).replace(" -", "-")
    return f"M{grid[0, 0]} {grid[0, 1]}l{moves or '0 0'}z"
