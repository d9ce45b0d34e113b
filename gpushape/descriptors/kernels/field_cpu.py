"""The edge field on the CPU: a shape at a time, skipping the nodes that no edge is near."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.threads import in_threads
from gpushape.descriptors.field import (
    FIELD_SCALE,
    NODE_SPACING,
    NODES,
    RADII,
    SHARE_STEPS,
    SLANTS,
    SPOKES,
    Field,
    plan,
)
from gpushape.geometry.rings import Edges

Array = np.ndarray
_WAVES = 5
_CELLS = SPOKES * RADII
_compiled = numba.njit(
    nogil=True, cache=True, error_model="numpy", fastmath={"contract", "nnan", "nsz"}
)


def edge_field(points: Tensor, edges: Edges) -> Field:
    main, start, end, bounds = (part.contiguous().numpy() for part in (points, *edges))
    spokes, blur, slants = (part.numpy() for part in plan(points.device))
    tables = spokes.T.copy(), blur, slants.transpose(1, 2, 0).repeat(RADII, 2)
    cells, measures = (
        np.empty((len(main), SPOKES, SLANTS, RADII), np.int8),
        np.empty((len(main), 2)),
    )

    def run(tile: slice) -> None:
        own = bounds[tile.start : tile.stop + 1]
        _describe(main[tile], start, end, own, tables, cells[tile], measures[tile])

    in_threads(run, len(main), grain=32)
    return Field(torch.from_numpy(cells), *torch.from_numpy(measures).T)


@_compiled
def _describe(
    main: Array,
    start: Array,
    end: Array,
    bounds: Array,
    tables: tuple[Array, Array, Array],
    cells: Array,
    measures: Array,
) -> None:
    spokes, blur, slants = tables
    n = main.shape[1]
    for shape in range(len(main)):
        first, count = bounds[shape], bounds[shape + 1] - bounds[shape]
        edges = np.empty((4, n + count))  # the middle's x and y, then the edge's
        for axis in range(2):
            for i in range(n):
                a, b = main[shape, i, axis], main[shape, i + 1 if i + 1 < n else 0, axis]
                edges[axis, i], edges[2 + axis, i] = (a + b) / 2, b - a
            for i in range(count):
                a, b = start[first + i, axis], end[first + i, axis]
                edges[axis, n + i], edges[2 + axis, n + i] = (a + b) / 2, b - a
        length = np.sqrt(edges[2] ** 2 + edges[3] ** 2)
        off_main = length[n:].sum() / max(length.sum(), 1)
        measures[shape, 0] = np.rint(off_main * SHARE_STEPS) / SHARE_STEPS
        measures[shape, 1] = _to_nodes(edges[0], edges[1], spokes)
        _to_cells(_gather(edges, length), blur, slants, cells[shape])


@_compiled
def _to_nodes(x: Array, y: Array, spokes: Array) -> float:
    """Moves points, in place, to their coordinates on the grid, and returns the size."""
    cos, sin = spokes[0], spokes[1]
    support = np.full(len(cos), -1e300)
    for i in range(len(x)):
        xi, yi = x[i], y[i]
        for s in range(SPOKES):
            support[s] = max(support[s], xi * cos[s] + yi * sin[s])
    across, up = (support * cos).sum() * (2 / SPOKES), (support * sin).sum() * (2 / SPOKES)
    size = max(((support - across * cos - up * sin) ** 6).mean() ** (1 / 6), 1)
    scale = 1 / (size * NODE_SPACING)
    for i in range(len(x)):
        x[i] = min(max((x[i] - across) * scale + NODES // 2, 0), NODES - 1)
        y[i] = min(max((y[i] - up) * scale + NODES // 2, 0), NODES - 1)
    return size


@_compiled
def _gather(edges: Array, length: Array) -> Array:
    grid = np.zeros((NODES**2, _WAVES))
    for i in range(len(length)):
        x, y, dx, dy = edges[0, i], edges[1, i], edges[2, i], edges[3, i]
        inverse = 1 / max(dx * dx + dy * dy, 1e-300)
        cos, sin = (dx * dx - dy * dy) * inverse, 2 * dx * dy * inverse
        votes = 1.0, cos, sin, cos * cos - sin * sin, 2 * cos * sin
        left, low = min(int(x), NODES - 2), min(int(y), NODES - 2)
        for row, height in ((low, low + 1 - y), (low + 1, y - low)):
            for column, width in ((left, left + 1 - x), (left + 1, x - left)):
                node, weight = np.uint64(row * NODES + column), height * width * length[i]
                for wave in range(_WAVES):
                    grid[node, wave] += weight * votes[wave]
    return grid


@_compiled
def _to_cells(grid: Array, blur: Array, slants: Array, rounded: Array) -> None:
    gathered = np.zeros((_WAVES, _CELLS))
    for node in range(NODES**2):
        if grid[node, 0]:
            for wave in range(_WAVES):
                vote = grid[node, wave]
                for cell in range(_CELLS):
                    gathered[wave, cell] += vote * blur[node, cell]
    cells, ink = np.empty((SLANTS, _CELLS)), np.zeros(_CELLS)
    for slant in range(SLANTS):
        for cell in range(_CELLS):
            response = 0.0
            for wave in range(_WAVES):
                response += gathered[wave, cell] * slants[wave, slant, cell]
            cells[slant, cell] = max(response, 0.0)
            ink[cell] += cells[slant, cell] / SLANTS
    damping = 1 / np.maximum(ink + ink.mean(), 1e-30)
    damping *= FIELD_SCALE**2 / max(SLANTS * (ink * damping).sum(), 1e-24)
    for slant in range(SLANTS):
        roots = np.minimum(np.rint(np.sqrt(cells[slant] * damping)), 127)
        for spoke in range(SPOKES):
            for radius in range(RADII):
                rounded[spoke, slant, radius] = roots[spoke * RADII + radius]
