"""Other rings on the CPU: one shape's at a time."""

import numba
import numpy as np
import torch
from torch import Tensor

from gpushape.compute.ragged import Ragged
from gpushape.geometry.contours import POINTS, Polygons
from gpushape.geometry.kernels.sampling_cpu import sample_batch
from gpushape.geometry.rings import FEWEST_POINTS, MOST_RINGS, POINT_BUDGET, ROUNDING, Found

Array = np.ndarray


def spaced_rings(perimeter: Tensor, found: Found) -> Polygons:
    shape, area = found.shape.numpy(), found.area.numpy()
    order, counts = np.lexsort((-abs(area), shape)), np.bincount(shape, minlength=len(perimeter))
    vertices = found.vertices.values.numpy().ravel(), found.vertices.bounds().numpy()
    kept = counts.clip(max=MOST_RINGS)
    sizes = np.empty(kept.sum(), np.int64)
    room = np.empty(POINT_BUDGET * np.count_nonzero(kept) + FEWEST_POINTS * len(sizes), complex)
    used = _space(*vertices, order, area < 0, counts, perimeter.numpy(), sizes, room)
    points = room[:used].copy().view(np.float64).reshape(-1, 2)
    return Ragged(torch.from_numpy(kept), Ragged(*map(torch.from_numpy, (sizes, points))))


@numba.njit(nogil=True, cache=True, error_model="numpy")
def _space(
    vertices: Array,
    bounds: Array,
    order: Array,
    is_hole: Array,
    counts: Array,
    perimeter: Array,
    sizes: Array,
    points: Array,
) -> int:
    """Fills `sizes` and the first of `points`, and returns how many those are."""
    dense = np.empty((min(counts.max(), MOST_RINGS), POINTS), np.complex128)
    areas, lengths = np.empty(len(dense)), np.empty(len(dense))
    first = done = used = 0
    for shape in range(len(counts)):
        rings, first = order[first : first + min(counts[shape], MOST_RINGS)], first + counts[shape]
        total = 0.0
        for nth, ring in enumerate(rings):
            sample_batch(vertices, bounds[ring:], dense[nth : nth + 1], areas[nth:], lengths[nth:])
            total += lengths[nth]
        spacing = max(perimeter[shape] / POINTS, total / POINT_BUDGET, 1e-300)
        for nth, ring in enumerate(rings):
            size = int(lengths[nth] / (4 * spacing) + ROUNDING) * 4
            size = sizes[done] = min(max(size, FEWEST_POINTS), POINTS)
            for place in range(size):
                before, past = divmod(place * (-POINTS if is_hole[ring] else POINTS), size)
                start, end = dense[nth, before % POINTS], dense[nth, (before + 1) % POINTS]
                points[used + place] = start + (end - start) * (past / size)
            done, used = done + 1, used + size
    return used
