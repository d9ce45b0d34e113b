"""The kernel that spares most rings the checks of GEOS, against GEOS."""

import numpy as np
import pytest
import shapely

from gpushape.io.parsing.kernels.clearance_cpu import bounds_if_clear


def rings():
    rng = np.random.default_rng(0)
    for _ in range(1500):
        count = int(rng.integers(3, 40))
        angles = np.sort(rng.uniform(0, 2 * np.pi, count)) + rng.normal(0, 0.03, count)
        z = np.exp(1j * angles) * rng.uniform(4, 20, count) * rng.choice([1, 10])
        points = z.view(float).reshape(-1, 2).round(rng.integers(0, 3))
        yield points.repeat(rng.integers(1, 3, count), axis=0)
    for _ in range(1500):  # on a small grid, edges touch and overlap in every way
        yield rng.integers(0, 4, (rng.integers(3, 8), 2)).astype(float)


def least_distance(points):
    """Between edges that are no neighbours."""
    points = points[(points != np.roll(points, 1, axis=0)).any(1)]
    edges = shapely.linestrings(np.stack([points, np.roll(points, -1, axis=0)], 1))
    one, other = np.triu_indices(len(edges), 2)
    distances = shapely.distance(edges[one], edges[other])[other - one < len(edges) - 1]
    return distances.min() if len(distances) else 0


@pytest.mark.parametrize(("gap", "offset"), [(0.0, 0), (0.0, 3.7e7), (0.7501, 0)])
def test_it_clears_just_the_rings_whose_edges_keep_apart(gap, offset):
    cleared = 0
    for points in rings():
        points = points + offset
        bounds, distance = bounds_if_clear(points, gap), least_distance(points)
        assert bool(bounds) == (distance > gap) or 0 < distance < 1e-4
        if bounds:
            assert shapely.is_simple(ring := shapely.linearrings(points))
            assert bounds == ring.bounds
            cleared += 1
    assert cleared > 400
