"""Quickhull on the CPU: one shape at a time, with its points parted in place."""

import numba
import numpy as np
import torch
from torch import Tensor

Array = np.ndarray


def enclose(vertices: Tensor, bounds: Tensor, pixels: Tensor) -> tuple[Tensor, Tensor]:
    z = vertices.contiguous().numpy().view(np.complex128)[:, 0]
    boxes, areas = np.empty((len(pixels), 4)), np.zeros(len(pixels))
    _enclose(z, bounds.numpy(), pixels.contiguous().numpy(), boxes, areas)
    return torch.from_numpy(boxes), torch.from_numpy(areas)


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _enclose(vertices: Array, bounds: Array, pixels: Array, boxes: Array, areas: Array) -> None:
    most = 0
    for shape in range(len(pixels)):
        most = max(most, bounds[shape + 1] - bounds[shape])
    points = np.empty(most, np.complex128)
    # A stack of edges, each with the run of points that may lie beyond it.
    ends, runs = np.empty((most + 2, 2), np.complex128), np.empty((most + 2, 2), np.int64)
    for shape in range(len(pixels)):
        own = vertices[bounds[shape] : bounds[shape + 1]]
        left, right, low, high = complex(np.inf), complex(-np.inf), np.inf, -np.inf
        for z in own:
            left, right = z if z.real < left.real else left, z if z.real > right.real else right
            low, high = min(low, z.imag), max(high, z.imag)
        boxes[shape, 0], boxes[shape, 1] = left.real, low
        boxes[shape, 2], boxes[shape, 3] = right.real, high
        if len(own):
            origin = complex(np.floor(left.real), np.floor(low))
            for place in range(len(own)):
                points[place] = own[place] - origin
            ends[0, 0], ends[0, 1] = left - origin, right - origin
            areas[shape] = _hull_area(points[: len(own)], ends, runs, pixels[shape])


@numba.njit(error_model="numpy")
def _hull_area(points: Array, ends: Array, runs: Array, pixels: bool) -> float:
    start, apex, end, first, last = ends[0, 0], ends[0, 1], ends[0, 0], 0, len(points)
    area, waiting = 0.0, 0
    while True:
        for a, b in ((start, apex), (apex, end)):
            stop = _bring_forward(points, first, last, a, b)
            if stop == first:
                area += _pixels_beside(a, b) if pixels else (a.real + b.real) * (b - a).imag / 2
            else:
                ends[waiting, 0], ends[waiting, 1] = a, b
                runs[waiting, 0], runs[waiting, 1] = first, stop
                first, waiting = stop, waiting + 1
        if not waiting:
            return area
        waiting -= 1
        start, end, first, last = (
            ends[waiting, 0],
            ends[waiting, 1],
            runs[waiting, 0],
            runs[waiting, 1],
        )
        apex, first = points[first], first + 1


@numba.njit
def _bring_forward(points: Array, first: int, last: int, start: complex, end: complex) -> int:
    """Moves the points beyond an edge to the front, the farthest first. Returns where they end."""
    edge, stop, highest, top = end - start, first, first, 0.0
    for place in range(first, last):
        z = points[place]
        height = (z - start).real * edge.imag - (z - start).imag * edge.real
        if height > 0:
            points[place], points[stop] = points[stop], z
            if height > top:
                highest, top = stop, height
            stop += 1
    if stop > first:
        points[first], points[highest] = points[highest], points[first]
    return stop


@numba.njit(error_model="numpy")
def _pixels_beside(start: complex, end: complex) -> float:
    edge, count = end - start, 0.0
    for row in range(
        int(np.ceil(min(start.imag, end.imag))), int(np.ceil(max(start.imag, end.imag)))
    ):
        x = start.real + (row - start.imag) * edge.real / edge.imag
        count += np.floor(x) if edge.imag > 0 else 1 - np.ceil(x)
    return count
