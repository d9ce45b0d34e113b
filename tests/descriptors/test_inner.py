import numpy as np
import pytest
import shapely
import torch
from figures import polygon
from scipy.sparse.csgraph import shortest_path

from gpushape import generate
from gpushape.descriptors.inner import FINENESS, HOP_BITS, HOP_MASK, shortest_paths, visibility
from gpushape.geometry import Shapes
from gpushape.geometry.lattice import subsample


def outlines(n):
    shapes = [polygon("you"), polygon("eff"), *generate(6, seed=2)]
    return subsample(Shapes.of(shapes).lattice(), n)


def test_visibility_agrees_with_shapely():
    checked = 0
    for points, visible in zip(outlines(48).numpy(), visibility(outlines(48)).numpy(), strict=True):
        if (region := shapely.Polygon(points)).is_valid:
            chords = shapely.linestrings(np.stack(np.broadcast_arrays(points[:, None], points), 2))
            assert shapely.covers(region, chords)[visible & ~np.eye(48, dtype=bool)].all()
            assert visible[shapely.relate_pattern(chords, region, "TFF******")].all()
            checked += 1
    assert checked >= 4


@pytest.mark.parametrize("n", [48, 128])
def test_paths_are_the_shortest_and_begin_with_their_first_edge(n, device, backend):
    points = outlines(n)
    paths = shortest_paths(points.to(device)).cpu()
    assert torch.equal(paths, shortest_paths.__wrapped__(points))
    for shape, visible, path in zip(points.double(), visibility(points), paths, strict=True):
        chords = (shape[:, None] - shape).norm(dim=2) + 1e-3
        expected = torch.from_numpy(shortest_path((chords * visible).numpy()))
        hop = (path & HOP_MASK).long()
        torch.testing.assert_close(
            (path >> HOP_BITS) / FINENESS, expected.float(), atol=1.5, rtol=0
        )
        assert visible.gather(1, hop).all()
        through_hop = chords.gather(1, hop) + expected.gather(0, hop)
        torch.testing.assert_close(through_hop, expected, atol=1.5, rtol=0)
