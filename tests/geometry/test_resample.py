from dataclasses import asdict

import numpy as np
import pytest
import torch
from figures import POLYGONS, moved, polygon

from gpushape import kernels
from gpushape.errors import InputError
from gpushape.geometry import Shapes, as_contours, generate, resample
from gpushape.geometry.lattice import lattice_points, subsample

pytestmark = pytest.mark.usefixtures("backend")


def test_samples_match_numpy_interpolation(device):
    outlines = generate(5, seed=1).double()
    samples = resample(outlines.to(device), 77).points.cpu().numpy()
    for outline, sampled in zip(outlines.numpy(), samples, strict=True):
        z = outline[:, 0] + 1j * outline[:, 1]
        z = z if (z.conj() * np.roll(z, -1)).imag.sum() > 0 else z[::-1]
        centroid = np.average((z + np.roll(z, -1)) / 2, weights=abs(np.roll(z, -1) - z))
        z = np.roll(z, -abs(z - centroid).argmax())
        z = np.append(z, z[0])
        arc = np.append(0, abs(np.diff(z)).cumsum())
        expected = np.interp(np.arange(77) / 77 * arc[-1], arc, z)
        np.testing.assert_allclose(sampled[:, 0] + 1j * sampled[:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("name", POLYGONS)
def test_pose_start_direction_and_density_leave_no_trace(name, device):
    shape = polygon(name).to(device)
    closed, repeated = torch.cat([shape, shape[:1]]), shape.repeat_interleave(3, 0)
    copies = [shape, closed, repeated, shape + 3.7e7, shape.int()[:, None]]
    steps = Shapes.of(copies + [moved(shape, seed) for seed in range(12)]).steps
    assert (steps == steps[0]).all()


def test_a_mirror_image_is_the_reversed_outline():
    shape = polygon("eff")
    steps = Shapes.of([shape, moved(shape, 0, mirror=True)]).steps
    first, second = subsample(lattice_points(steps), 128)
    assert torch.equal(first.flip(0) * torch.tensor([1, -1]), second)


def test_packing_keeps_the_outline(device):
    contours = resample(generate(20).double().to(device) * 40 + 3.7e7)
    error = (Shapes.of(contours).outlines() - contours.points).norm(dim=2).amax(1)
    assert (error < contours.perimeter / 25_000).all()


def test_outlines_without_area_are_flagged(device):
    flat = [[(0, 0), (1, 1), (3, 3)], [(0, 0), (1, 0)], [(2, 2)] * 4, np.zeros((0, 2))]
    contours = resample([torch.tensor(o, device=device) for o in [*flat, POLYGONS["triangle"]]])
    assert contours.valid.tolist() == [False] * 4 + [True]
    assert not contours.points[:4].any()
    assert (float(contours.area[4]), float(contours.perimeter[4])) == (6, 12)


def test_a_typed_list_of_points_is_one_outline():
    assert as_contours(POLYGONS["ell"]).area.tolist() == [7]


def test_bad_coordinates_name_the_item():
    with pytest.raises(InputError, match=r"outline 1 .* NaN"):
        resample([polygon("ell"), polygon("ell") / 0])


def test_kernel_and_definition_round_to_the_same_lattice(reference):
    contours = resample([*generate(50), *map(polygon, POLYGONS), torch.zeros(3, 2)])
    with kernels("always"):
        found = Shapes.of(contours)
    expected = reference(Shapes.of, contours)
    torch.testing.assert_close((found.steps, found.frame), (expected.steps, expected.frame))


@pytest.mark.parametrize("points", [7, 200, 1000, 1500])
def test_kernel_and_definition_agree_on_any_number_of_points(device, reference, points):
    rng = np.random.default_rng(points)
    outlines = [rng.normal(size=(n, 2)).repeat(rng.integers(1, 3, n), 0) for n in range(3, 40)]
    outlines += [np.zeros((0, 2)), np.ones((4, 2)), *generate(10).double().numpy()]
    found = resample([torch.from_numpy(outline).to(device) for outline in outlines], points)
    expected = reference(resample, outlines, points)
    torch.testing.assert_close(asdict(found.to("cpu")), asdict(expected))
