"""Rings for the figures that annotation tools store by their corners."""

import numpy as np

_TURN = np.linspace(0, 2 * np.pi, 400, endpoint=False)
CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


def rectangle(corner: np.ndarray, opposite: np.ndarray, radius: float = 0) -> np.ndarray:
    """Upright, with its corners rounded by `radius`."""
    if not radius:
        return np.array([corner, (opposite[0], corner[1]), opposite, (corner[0], opposite[1])])
    half = np.abs(opposite - corner) / 2
    radii = np.minimum(radius, half)
    return (corner + opposite) / 2 + np.copysign(half - radii, CIRCLE) + radii * CIRCLE


def ellipse(corner: np.ndarray, opposite: np.ndarray) -> np.ndarray:
    """The one that fills that rectangle."""
    return rectangle(corner, opposite, np.inf)
