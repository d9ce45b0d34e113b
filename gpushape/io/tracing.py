"""Traces items of all kinds together, into the coordinates of their sources."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.ragged import Ragged
from gpushape.geometry import POINTS, Contours, resample
from gpushape.geometry.arrays import as_tensor
from gpushape.geometry.resample import resample_checked, with_rings
from gpushape.geometry.trace import trace_cracks, trace_parts, trace_runs
from gpushape.io.items import NO_PIXELS, Item
from gpushape.io.parsing.rows import RowRuns

_LARGE_MASK = 1 << 17  # pixels


def compacted(item: Item) -> Item:
    """A large mask waits as its runs. Finding them at once frees the cache for the next."""
    if not item.is_mask or item.shape.size < _LARGE_MASK:
        return item
    return item._replace(shape=NO_PIXELS, runs=RowRuns.of(item.shape))


def trace_items(items: Sequence[Item]) -> tuple[Contours, int]:
    """One row an item, in the coordinates of its source, and how many left other parts out."""
    kinds = defaultdict(list)
    for row, item in enumerate(items):
        kinds[item.is_mask, type(item.runs), item.whole].append(row)
    contours = Contours.cat(
        [_traced([items[r] for r in rows]) for rows in kinds.values()] or [resample([])]
    )
    if len(kinds) > 1:
        contours = contours[np.argsort(np.concatenate(list(kinds.values())))]

    # NumPy is slow along an axis of two, so the points are moved as complex numbers.
    offsets, others = np.array([complex(*item.offset) for item in items]), contours.others
    columns = {name: c.numpy() for name, c in vars(contours).items() if isinstance(c, Tensor)}
    if offsets.any():
        columns["far_corner"].view(np.complex128)[:, 0] += offsets
        contours.points.numpy().view(np.complex128)[..., 0] += offsets[:, None]
        owners = others.rows()[others.values.rows()].numpy()
        others.values.values.numpy().view(np.complex128)[:, 0] += offsets[owners]
    for row, item in enumerate(items):
        for name, value in item.facts.items():
            columns[name][row] = value
        if item.grid:
            _to_units(contours, row, *item.grid)
            columns["far_corner"][row] = np.inf
    several = (columns["parts"] > 1) & np.array([not item.whole for item in items], bool)
    columns["parts"][several] = 1
    return contours, int(several.sum())


def _to_units(contours: Contours, row: int, size: float, first: complex) -> None:
    """From the pixels in which a drawing was traced to its own units, in place."""
    rings = contours.others.bounds()[row : row + 2]
    start, stop = contours.others.values.bounds()[rings].tolist()
    for points in (contours.points[row], contours.others.values.values[start:stop]):
        torch.view_as_complex(points).mul_(size).add_(first)
    contours.area[row] *= size**2
    contours.perimeter[row] *= size
    contours.pixelated[row] = size > 0.5


def _traced(alike: list[Item]) -> Contours:
    if runs := [item.runs for item in alike if item.runs]:
        sizes = torch.from_numpy(np.array([(r.height, r.width) for r in runs]))
        ends = _end_to_end([r.ends for r in runs])
        if isinstance(runs[0], RowRuns):
            return trace_cracks(sizes, ends.counts, ends.__getitem__, alike[0].whole)
        return trace_runs(sizes, ends, alike[0].whole)
    shapes = [item.shape for item in alike]
    if alike[0].is_mask:
        return trace_parts([*map(as_tensor, shapes)], POINTS, margin=True, whole=alike[0].whole)
    others = [[(torch.from_numpy(ring), area) for ring, area in item.others] for item in alike]
    return with_rings(resample_checked(_end_to_end(shapes)), others)


def _end_to_end(arrays: list[np.ndarray]) -> Ragged[Tensor]:
    counts = np.array([*map(len, arrays)], np.int64)
    return Ragged(torch.from_numpy(counts), torch.from_numpy(np.concatenate(arrays)))
