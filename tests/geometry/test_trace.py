from dataclasses import asdict

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage
from skimage.measure import find_contours
from torchvision import tv_tensors

from gpushape.compute import tiling
from gpushape.compute.dispatch import kernels
from gpushape.errors import InputError
from gpushape.geometry import Shapes, as_contours, trace

pytestmark = pytest.mark.usefixtures("backend")


def spiral(size):
    mask = np.zeros((size, size), bool)
    x, y, dx, dy = 0, 0, 1, 0
    for length in [size - 1, *(n for n in range(size - 1, 0, -2) for _ in range(2))]:
        for _ in range(length):
            mask[y, x] = True
            x, y = x + dx, y + dy
        dx, dy = -dy, dx
    return mask


def awkward_masks():
    rng = np.random.default_rng(0)
    noise = [rng.random(rng.integers(1, 40, 2)) < rng.uniform(0.3, 0.8) for _ in range(60)]
    blobs = [ndimage.gaussian_filter(rng.normal(size=(70, 93)), 3) > 0 for _ in range(10)]
    checkerboard = np.indices((17, 24)).sum(0) % 2 == 0
    solid = [np.ones(shape, bool) for shape in [(1, 1), (1, 3), (9, 16)]]
    return [mask for mask in [*noise, *blobs, *solid, checkerboard, spiral(61)] if mask.any()]


def pieces_of(mask):
    """Each part with its holes filled, and each hole with its islands, by scipy's labelling."""
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    objects = [labels == label for label in range(1, count + 1)]
    filled = list(map(ndimage.binary_fill_holes, objects))
    least = max(f.sum() for f in filled) / 200
    kept = [(o, f) for o, f in zip(objects, filled, strict=True) if f.sum() >= least]
    holes = []
    for pixels, whole in kept:
        labels, count = ndimage.label(whole & ~pixels)
        holes += [labels == label for label in range(1, count + 1)]
    parts = sorted((f for _, f in kept), key=lambda f: -f.sum())
    return sum(o for o, _ in kept) > 0, parts, [hole for hole in holes if hole.sum() >= least]


def boundary(pixels, connected="high"):
    (ring,) = find_contours(np.pad(pixels, 1), 0.5, fully_connected=connected)
    return ring[:, ::-1] - 1


def signed_area(ring):
    x, y = ring.T
    return float(x @ y.roll(-1) - y @ x.roll(-1)) / 2


def distances_to_ring(points, ring):
    start, edge = ring[:-1], np.diff(ring, axis=0)
    offset = points[:, None] - start
    along = ((offset * edge).sum(2) / (edge**2).sum(1)).clip(0, 1)
    return np.linalg.norm(offset - along[..., None] * edge, axis=2).min(1)


def assert_matches_scikit_image(masks, device):
    contours = trace([torch.from_numpy(mask).to(device) for mask in masks])
    assert contours.points.device.type == device.type
    contours = contours.to("cpu")
    for row, (mask, (main, *others)) in enumerate(zip(masks, contours.rings(), strict=True)):
        pixels, parts, holes = pieces_of(mask)
        ring = boundary(parts[0])
        assert distances_to_ring(main.numpy(), ring).max() < 1e-6
        length = np.linalg.norm(np.diff(ring, axis=0), axis=1).sum()
        assert float(contours.perimeter[row]) == pytest.approx(length)
        assert contours.area[row] == pixels.sum()
        assert (contours.holes[row], contours.parts[row]) == (len(holes), len(parts))
        assert contours.touches_border[row] == (pixels.sum() > pixels[1:-1, 1:-1].sum())

        assert len(others) == len(holes) + len(parts) - 1
        expected = {
            True: list(map(boundary, parts[1:])),
            False: [boundary(h, "low") for h in holes],
        }
        for found in others:
            rings = expected[signed_area(found) > 0]
            assert min(distances_to_ring(found.numpy(), ring).max() for ring in rings) < 1


def test_awkward_masks_match_an_independent_tracer(device):
    assert_matches_scikit_image(awkward_masks(), device)


def test_real_masks_match_an_independent_tracer(data, device):
    files = sorted((data / "mpeg7").glob("*.gif"))[::70]
    masks = [np.asarray(Image.open(file).convert("L")) > 127 for file in files]
    assert_matches_scikit_image(masks, device)


def assert_same(found, expected):
    torch.testing.assert_close(asdict(found), asdict(expected))


def test_kernel_and_definition_pick_the_same_samples(device):
    masks = [torch.from_numpy(mask).to(device) for mask in awkward_masks()]
    with kernels("never"):
        expected = trace([mask.cpu() for mask in masks])
    assert_same(trace(masks).to("cpu"), expected)


def test_tiles_do_not_change_the_result(monkeypatch):
    whole = trace(awkward_masks())
    monkeypatch.setattr(tiling, "CPU_BUDGET", 30_000)
    assert_same(trace(awkward_masks()), whole)


def test_specks_are_dropped_and_real_parts_counted(device):
    masks = torch.zeros(2, 60, 60, dtype=torch.bool, device=device)
    masks[:, 30:50, 30:50] = True
    masks[0, 2, 2] = masks[1, 2:12, 2:12] = True
    contours = trace(masks)
    assert contours.parts.tolist() == [1, 2]
    assert contours.points.amin() == 29.5


@pytest.mark.parametrize("kind", ["holes", "dots", "noise"])
def test_a_busy_mask_keeps_a_bounded_number_of_points(device, kind):
    mask = torch.ones(951, 951, dtype=torch.bool, device=device)
    mask[1::3, 1::3] = False
    noise = torch.rand(300, 300, generator=torch.Generator().manual_seed(0)).to(device) < 0.3
    contours = trace({"holes": mask, "dots": ~mask, "noise": noise}[kind])
    [rings] = contours.rings()
    assert len(rings) == (1 if kind == "holes" else 256)
    assert sum(map(len, rings)) < 2600
    assert Shapes.of(contours).nbytes < 9000


def test_an_empty_mask_keeps_its_row(device):
    masks = torch.zeros(4, 8, 8, device=device)
    masks[1, 2:5, 2:5] = 1
    contours = trace(masks)
    assert contours.valid.tolist() == [False, True, False, False]
    assert not contours.points[~contours.valid].any()
    assert not trace(masks[2:]).valid.any()
    assert not trace([torch.zeros(0, 5), torch.zeros(5, 0)]).valid.any()


@pytest.mark.parametrize(
    "form",
    [
        lambda m: m.to(torch.uint8) * 255,
        lambda m: m.long() * 256,
        lambda m: m.long() * 2 - 1,
        lambda m: iter([m]),
        lambda m: m.half(),
        lambda m: m * 0.8 + 0.1,
        lambda m: m[:, None],
        lambda m: m[0],
        lambda m: m.mT.contiguous().mT,
        lambda m: m.numpy()[:, ::-1].copy()[:, ::-1],
        lambda m: m.numpy().astype(">u2"),
        lambda m: (m.numpy().astype(np.uint8) * 255).view(bool),  # as Pillow's 1-bit images are
        lambda m: [m],
        lambda m: [trace(m)],
        tv_tensors.Mask,
    ],
)
def test_every_form_of_a_mask_gives_the_same_outline(form):
    mask = torch.from_numpy(spiral(21))[None]
    torch.testing.assert_close(as_contours(form(mask)).points, trace(mask).points)


@pytest.mark.parametrize("nothing", [[], torch.zeros(0, 8, 8), torch.zeros(0, 8, 2)])
def test_a_batch_of_none(nothing):
    assert as_contours(nothing).points.shape == (0, 200, 2)


def test_errors_name_the_item():
    masks = torch.ones(3, 4, 4)
    masks[2, 1, 1] = torch.nan
    for batch in (masks, list(masks), [torch.rand(5, 2), *masks[1:]]):
        with pytest.raises(InputError, match="mask 2 contains NaN"):
            as_contours(batch)
    with pytest.raises(InputError, match=r"\[2, 3, 4, 4\]"):
        trace(torch.ones(2, 3, 4, 4))
    with pytest.raises(InputError, match="channels last"):
        trace(np.zeros((40, 50, 3), np.uint8))
    with pytest.raises(InputError, match="limit"):
        trace(torch.ones(1, 1, dtype=torch.bool).expand(40_000, 40_000))


@pytest.mark.parametrize("row", [1, -2, np.int64(1), torch.tensor(1), np.array(1)])
def test_one_row_is_still_a_batch(row):
    contours = trace([spiral(size) for size in (9, 11, 13)])
    assert torch.equal(contours[row].points, contours.points[1:2])
    assert contours[row].area.shape == (1,)


@pytest.mark.parametrize("width", [1, 63, 64, 65, 128, 129])
def test_rows_of_any_width_keep_their_ends(reference, width):
    masks = torch.rand(5, 9, width, generator=torch.Generator().manual_seed(width)) < 0.7
    masks[0], masks[1, :, -1] = True, True
    expected = reference(trace, masks)
    assert_same(trace(masks), expected)
    assert_same(trace([*(masks * 128).byte()]), expected)


def test_outlines_are_not_taken_for_narrow_masks():
    for outlines in (torch.rand(3, 9, 2), [torch.ones(4, 4), np.ones((9, 1, 2), np.int32)]):
        with pytest.raises(InputError, match="resample"):
            trace(outlines)


def test_a_mask_of_one_column_is_not_turned():
    column = torch.ones(12, 1, dtype=torch.int32)
    assert torch.equal(as_contours(column).points, trace(column).points)
