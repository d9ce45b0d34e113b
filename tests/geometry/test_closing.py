import numpy as np
import pytest
import torch
from figures import moved, polygon
from scipy import ndimage
from scipy.spatial import ConvexHull
from skimage.measure import points_in_poly

from gpushape.errors import InputError
from gpushape.geometry import close, generate, rasterize, trace
from gpushape.geometry.closing import close_with_kornia, convex_hull_area, disk
from gpushape.geometry.kernels.closing_bits import close_bit_planes


def scipy_closing(mask, radius, times):
    margin = radius * times + 1
    closed = ndimage.binary_closing(np.pad(mask, margin), disk(radius).numpy(), times)
    return closed[margin:-margin, margin:-margin]


@pytest.mark.parametrize("closing", [close_with_kornia, close_bit_planes])
@pytest.mark.parametrize(
    ("count", "radius", "times"), [(1, 2, 4), (7, 1, 1), (70, 4, 2), (3, 11, 1), (9, 0, 1)]
)
def test_closing_equals_scipy(closing, count, radius, times, device):
    density = 0.3 / (1 + radius * times) ** 1.5
    masks = np.random.default_rng(count).random((count, 37, 45)) < density
    closed = closing(torch.from_numpy(masks).to(device), disk(radius), times)
    expected = [scipy_closing(mask, radius, times) for mask in masks]
    np.testing.assert_array_equal(closed.cpu(), expected)


def test_masks_keep_their_form(backend):
    mask = torch.rand(20, 30, generator=torch.Generator().manual_seed(0)) < 0.05
    expected = torch.from_numpy(scipy_closing(mask.numpy(), 2, 4))
    assert torch.equal(close(mask), expected)
    assert torch.equal(close(mask[None, None].float()), expected[None, None])
    assert torch.equal(close([mask, mask.T])[1], expected.T)
    assert close(torch.zeros(0, 5, 5)).shape == (0, 5, 5)


def test_outlines_close_alike_at_any_size_and_angle(device):
    shape = polygon("you").to(device)
    copies = [shape, moved(shape, 1), shape * 0]
    before, after = close(copies, radius=1, times=1), close(copies, radius=30, times=1)
    assert after.valid.tolist() == [True, True, False]
    assert float(before.area[0]) == pytest.approx(15, rel=0.1)
    assert float(after.area[0]) == pytest.approx(29, rel=0.05)
    roundness = after.area / after.perimeter.square()
    assert float(roundness[0]) == pytest.approx(float(roundness[1]))
    torch.testing.assert_close(
        after.points[0].amax(0).cpu(), shape.amax(0).cpu(), atol=0.15, rtol=0
    )


def test_a_thin_stroke_survives_rescaling():
    mask = torch.zeros(900, 900, dtype=torch.bool)
    mask[0] = mask[:, 0] = True
    closed = close(mask, hull_area=5000)
    assert (closed.points.amax(1) > 880).all()


def test_hull_area_is_close_to_scipy():
    outlines = generate(30).double()
    expected = [ConvexHull(outline).volume for outline in outlines]
    np.testing.assert_allclose(convex_hull_area(outlines), expected, rtol=0.02)


def test_rasterize_fills_the_enclosed_pixel_centres(device):
    outline = moved(polygon("eff"), 3)
    outline = (outline - outline.mean(0)) / outline.std(0).max() * 14 + 20  # crosses the frame
    centres = np.indices((50, 40)).T.reshape(-1, 2)
    expected = points_in_poly(centres, outline.numpy()).reshape(40, 50)
    masks = rasterize(outline[None].to(device), (40, 50))
    np.testing.assert_array_equal(masks[0].cpu(), expected)
    assert trace(masks).valid.all()


@pytest.mark.parametrize(("radius", "times"), [(10**6, 1), (2.5, 1), (0, 10**9), (-1, 1)])
def test_an_absurd_disk_is_refused(radius, times):
    with pytest.raises(InputError, match="512"):
        close(torch.ones(4, 4), radius, times)
