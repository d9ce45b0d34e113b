import numba
import numpy as np
import pytest
import shapely
import torch
from figures import polygon

from gpushape import InputError, generate
from gpushape.compute.lanes import load, store
from gpushape.descriptors.reach import mirrored, reach
from gpushape.descriptors.views import view_sources, views
from gpushape.geometry import Shapes
from gpushape.geometry.kernels.rolling_cpu import LANES, half_arc
from gpushape.geometry.lattice import STEP
from gpushape.geometry.rolling import ARC_STEPS, half_arcs, roll_disk

NAMES = ["plain", "isotropic", "close 0.3", "open 0.12, close 0.8, isotropic"]


def on_lattice(outlines):
    return Shapes.of(outlines).lattice()


def star(points, depth):
    angle = torch.arange(2 * points) * torch.pi / points
    radius = 1 - depth * (torch.arange(2 * points) % 2)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 1)


@pytest.mark.parametrize(
    ("shape", "radius"),
    [
        (polygon("you"), 1500),
        (polygon("eff"), 700),
        (star(7, 0.6), 900),
        (star(9, 0.7), 1500),
        (star(5, 0.6), -300),
    ],
)
def test_the_rolling_disk_agrees_with_buffering(shape, radius, device, backend):
    points = on_lattice(shape)
    rolled = roll_disk(points.to(device), torch.tensor([radius], device=device).double())
    before, after = shapely.Polygon(points[0].numpy()), shapely.Polygon(rolled[0].cpu().numpy())
    expected = before.buffer(radius).buffer(-radius)
    assert expected.hausdorff_distance(before) > 2 * STEP
    assert expected.hausdorff_distance(after) < 0.7 * STEP


def test_the_kernels_arcs_equal_the_table():
    @numba.njit
    def computed(places):
        for first in range(0, ARC_STEPS, LANES):
            store(places, first, half_arc(load(places, first, LANES)))
        return places

    table = half_arcs(torch.device("cpu"))[:ARC_STEPS]
    assert computed(np.arange(ARC_STEPS, dtype=np.int32)).tolist() == table.tolist()


def test_views_are_the_same_everywhere(device, backend, reference):
    points = on_lattice([*generate(30, seed=3), polygon("square"), polygon("square") * 0])
    expected = reference(views, points, NAMES)
    torch.testing.assert_close([view.cpu() for view in views(points.to(device), NAMES)], expected)


def test_the_isotropic_view_of_an_ellipse_is_rounder():
    angle = torch.arange(300) * 2 * torch.pi / 300
    (view,) = views(on_lattice(torch.stack([3 * angle.cos(), angle.sin()], 1)), ["isotropic"])
    radii = (view[0] - view[0].double().mean(0)).norm(dim=1)
    assert radii.max() / radii.min() < 1.3


def test_view_points_know_their_sources():
    points = on_lattice(generate(3))
    assert (view_sources(points, "plain") == torch.arange(200)).all()
    onward = view_sources(points, NAMES[-1]).diff() % 200
    assert (onward.sum(1) <= 200).all()


def test_an_unknown_view_is_refused():
    with pytest.raises(InputError, match="blur"):
        views(on_lattice(generate(1)), ["blur 2"])


def test_reach_on_a_circle():
    angle = torch.arange(999) * 2 * torch.pi / 999
    circle, steps = torch.stack([angle.cos(), angle.sin()], 1), (1, 9, 40)
    features = reach(on_lattice(circle), 64, steps, torch.tensor([100.0]))
    turn = np.array([sign * step for step in steps for sign in (1, -1)]) * 2 * np.pi / 128
    expected = 100 * np.stack([np.sin(turn), 1 - np.cos(turn)], 1) / abs(turn)[:, None]
    np.testing.assert_allclose(features[0].float().mean(0), expected.ravel(), atol=2)


@pytest.mark.parametrize(("count", "spans"), [(64, (1, 3, 5, 9, 15, 24, 37, 54)), (20, (2, 39))])
def test_reach_is_the_same_everywhere(count, spans, device, backend, reference):
    points, gain = on_lattice(generate(50)), torch.linspace(40, 200, 50, dtype=torch.float64)
    points[0] = 0
    found = reach(points.to(device), count, spans, gain.to(device))
    assert torch.equal(found.cpu(), reference(reach, points, count, spans, gain))


def test_reach_of_a_mirror_image():
    shapes, gain = generate(5).double(), torch.full((5,), 80.0)
    plain, flipped = (reach(on_lattice(s), 64, (1, 5, 24), gain) for s in (shapes, shapes.flip(2)))
    assert torch.equal(mirrored(plain), flipped)
