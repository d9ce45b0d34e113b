"""Outlines as short SVG paths."""

import numpy as np
import torch

Outline = torch.Tensor | np.ndarray  # [P,2] as (x, y), y down

SIDE = 400  # of the view box; whole steps in it are a third of a pixel on a card


def as_array(outline: Outline) -> np.ndarray:
    return torch.as_tensor(outline).detach().to("cpu", torch.float64).numpy()


def path(outline: Outline) -> str:
    """Path data for the outline, centred in the view box, in whole relative steps."""
    points = as_array(outline)
    low, high = points.min(0), points.max(0)
    scale = 0.96 * SIDE / ((high - low).max() or 1)
    grid = ((points - (low + high) / 2) * scale + SIDE / 2).round().astype(int)
    steps = np.diff(grid, axis=0)
    moves = " ".join(map(str, steps[steps.any(1)].ravel().tolist())).replace(" -", "-")
    return f"M{grid[0, 0]} {grid[0, 1]}l{moves or '0 0'}z"
