"""Moments on the CPU, in one pass along each ring."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.descriptors.moments import DIVISORS

Array = np.ndarray


def ring_moments(vertices: Tensor, bounds: Tensor, origins: Tensor, pixels: Tensor) -> Tensor:
    totals = np.empty((len(origins), 7))
    arrays = (given.contiguous().numpy() for given in (vertices, bounds, origins, pixels))
    _sum(totals, *arrays)
    return torch.from_numpy(totals / DIVISORS)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _sum(totals: Array, vertices: Array, bounds: Array, origins: Array, pixels: Array) -> None:
    for ring in range(len(totals)):
        length = area = sx = sy = sxx = sxy = syy = 0.0
        before = bounds[ring + 1] - 1
        for here in range(bounds[ring], bounds[ring + 1]):
            x0, y0 = vertices[before, 0] - origins[ring, 0], vertices[before, 1] - origins[ring, 1]
            x1, y1 = vertices[here, 0] - origins[ring, 0], vertices[here, 1] - origins[ring, 1]
            rise = y1 - y0
            length += np.sqrt((x1 - x0) ** 2 + rise**2)
            if pixels[ring]:
                x0 = x1 = x0 if vertices[before, 1] == np.floor(vertices[before, 1]) else x1
            xm, ym = (x0 + x1) / 2, (y0 + y1) / 2
            w0, wm, w1 = x0 * rise, 4 * xm * rise, x1 * rise
            area += w0 + wm + w1
            sx += w0 * x0 + wm * xm + w1 * x1
            sy += w0 * y0 + wm * ym + w1 * y1
            sxx += w0 * x0 * x0 + wm * xm * xm + w1 * x1 * x1
            sxy += w0 * x0 * y0 + wm * xm * ym + w1 * x1 * y1
            syy += w0 * y0 * y0 + wm * ym * ym + w1 * y1 * y1
            before = here
        for column, total in enumerate((length, area, sx, sy, sxx, sxy, syy)):
            totals[ring, column] = total
