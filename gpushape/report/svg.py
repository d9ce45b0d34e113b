"""Shapes as short SVG paths."""

import numpy as np
import torch

Outline = torch.Tensor | np.ndarray  # [P,2] as (x, y), y down
Drawn = Outline | list[torch.Tensor]  # or all of a shape's rings; holes run the other way

SIDE = 400  # of the view box; whole steps in it are a third of a pixel on a card


def as_array(outline: Outline) -> np.ndarray:
    return torch.as_tensor(outline).detach().to("cpu", torch.float64).numpy()


def as_rings(shape: Drawn) -> list[np.ndarray]:
    return [as_array(ring) for ring in (shape if isinstance(shape, list) else [shape])]


def path(shape: Drawn) -> str:
    """Path data for the rings, centred in the view box, in whole relative steps."""
    rings = as_rings(shape)
    low, high = np.concatenate(rings).min(0), np.concatenate(rings).max(0)
    scale = 0.96 * SIDE / ((high - low).max() or 1)
    return "".join(_loop((ring - (low + high) / 2) * scale + SIDE / 2) for ring in rings)


def _loop(points: np.ndarray) -> str:
    grid = points.round().astype(int)
    steps = np.diff(grid, axis=0)
    moves = " ".join(map(str, steps[steps.any(1)].ravel().tolist())).replace(" -", "-")
    return f"M{grid[0, 0]} {grid[0, 1]}l{moves or '0 0'}z"
