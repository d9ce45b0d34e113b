import numpy as np
import pytest
import shapely
import torch

from gpushape import InputError, rasterize

RADII = torch.rand(3, 40, generator=torch.Generator().manual_seed(0)).double() * 30 + 5
OUTLINES = torch.view_as_real(RADII * (2j * torch.pi * torch.arange(40) / 40).exp()) + 25.3


def test_pixels_are_set_where_shapely_finds_them_inside(device):
    y, x = np.mgrid[:50, :64]
    for outline, mask in zip(OUTLINES, rasterize(OUTLINES.to(device), (50, 64)), strict=True):
        assert np.array_equal(mask.cpu(), shapely.contains_xy(shapely.Polygon(outline), x, y))


def test_one_outline_gives_one_mask():
    expected = rasterize(OUTLINES, (50, 64), strokes=True)[0]
    for outline in (OUTLINES[0], OUTLINES[0].numpy(), OUTLINES[0].tolist()):
        assert torch.equal(rasterize(outline, (50, 64), strokes=True), expected)


@pytest.mark.parametrize("bad", [OUTLINES.mT, OUTLINES[None], OUTLINES / 0])
def test_what_is_no_outline_is_refused(bad):
    with pytest.raises(InputError):
        rasterize(bad, (50, 64))
