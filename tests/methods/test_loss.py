import math
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import shapely
import torch
import torch.distributed as dist
import torch.nn.functional as F
from skimage.measure import find_contours
from torch import nn

import gpushape
from gpushape import InputError, ShapeLoss, generate, paired, rasterize
from gpushape.compute.ragged import Ragged
from gpushape.geometry import boundaries

FLAGS = [{}, {"mirror": False}, {"upright": True, "same_size": True}, {"outer_only": True}]
OUTLINES, OTHERS = generate(4, 5).double(), generate(4, 6).double()
MASKS = rasterize(OUTLINES * 28 + 32, (64, 64), strokes=True)


def each(predictions, targets, **options):
    return ShapeLoss(reduction="none", **options)(predictions, targets)


def disc(x, y, radius, side=64):
    """The signed distance from its rim, positive inside."""
    line = torch.arange(side, dtype=torch.float64)
    return radius - torch.hypot(line - x, line[:, None] - y)


def button(shift=0.0, side=64):
    """A disc with a hole and a smaller disc beside it, which is unlike its mirror image."""
    x, y, radius = (
        torch.tensor([[26, 20 + shift, 53], [30, 25, 14], [20, 6, 7]]) * side / 64
    ).numpy()
    body, hole, part = (disc(*place, side) for place in zip(x, y, radius, strict=True))
    return body.minimum(-hole).maximum(part)


def turned(outlines, angle):
    cos, sin = math.cos(angle), math.sin(angle)
    return outlines @ outlines.new_tensor([[cos, sin], [-sin, cos]])


def test_even_points_are_the_means_of_equal_arcs():
    rings, counts = [OUTLINES[0, ::20] * 1e-3, OUTLINES[1, ::7] * 50 + 1e6], [5, 9]
    given = Ragged(torch.tensor([*map(len, rings)]), torch.view_as_complex(torch.cat(rings)))
    found = boundaries.even_points(given, torch.tensor(counts)).split()
    for ring, count, means in zip(map(shapely.LinearRing, rings), counts, found, strict=True):
        shares = (torch.arange(500 * count).double() + 0.5) / (500 * count)
        dense = shapely.get_coordinates(ring.interpolate(shares.numpy(), normalized=True))
        expected = torch.from_numpy(dense).view(count, -1, 2).mean(1)
        assert (torch.view_as_real(means) - expected).abs().max() < 1e-6 * ring.length


def test_boundary_points_are_those_of_marching_squares(backend, monkeypatch):
    monkeypatch.setattr(boundaries, "_SMOOTHING", 0)
    monkeypatch.setattr(boundaries, "_FLATTEST", 1e-12)
    rings = boundaries.mask_boundaries(button(0.3)[None] + 0.01, 0, False).values.split()
    expected = [
        torch.from_numpy(ring[1:]).flip(1)
        for ring in find_contours((button(0.3) + 0.01).numpy(), 0)
    ]
    assert sorted(map(len, rings)) == sorted(map(len, expected))
    gaps = torch.cdist(torch.cat(expected), torch.view_as_real(torch.cat(rings)))
    assert gaps.amin(1).max() < 1e-5


@pytest.mark.parametrize("flags", FLAGS[:3], ids=str)
def test_gradcheck_on_outlines(flags, device):
    corner = torch.tensor([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2.0]]).double()
    corner[1:3, 0] = 3  # its length is 10, so some arcs end exactly at a vertex
    for pair in ((OUTLINES[:2, ::40], OTHERS[:2, ::50]), (corner, OTHERS[0, ::50])):
        given = [side.to(device, copy=True).requires_grad_() for side in pair]
        assert torch.autograd.gradcheck(ShapeLoss(**flags), given, atol=1e-7, nondet_tol=1e-12)


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_gradcheck_on_masks_with_holes_parts_frames_and_nothing(flags, logits, device):
    scores = torch.stack([button(0.1, 24), disc(3.2, 9.1, 8, 24), disc(0, 0, -1, 24)]) + 0.013
    targets = torch.stack([button(7, 24), button(3, 24), disc(9, 9, 5, 24)]).sigmoid()
    given = [
        x.to(device).requires_grad_() for x in (scores if logits else scores.sigmoid(), targets)
    ]
    loss = ShapeLoss(logits=logits, reduction="none", **flags)
    assert torch.autograd.gradcheck(loss, given, atol=1e-8, fast_mode=True, nondet_tol=1e-12)


CHANGES = {
    "moved": (lambda x: x + 1e6, {}),
    "restarted": (lambda x: x.roll(37, 1).flip(1), {}),
    "denser": (lambda x: torch.stack([x, x, (x + x.roll(-1, 1)) / 2], 2).flatten(1, 2), {}),
    "scaled": (lambda x: x * 1e-4, {"same_size"}),
    "turned": (lambda x: turned(x, 1.234), {"upright"}),
    "mirrored": (lambda x: x.flip(2), {"upright", "mirror"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_outlines_differ_only_by_what_the_flags_count(change):
    apply, counted_by = CHANGES[change]
    for flag in ("outer_only", "mirror", "upright", "same_size"):
        losses = each(apply(OUTLINES), OUTLINES, **{flag: flag != "mirror"})
        assert losses.mean() > 5e-3 if flag in counted_by else losses.max() < 1e-4


def test_holes_and_parts_count_under_the_same_flags(backend):
    soft, target = button().sigmoid(), button() > 0
    plain = disc(26, 30, 20).sigmoid()
    assert each(soft, target) < 1e-3 and each(button(side=150).sigmoid().T, target) < 2e-3
    assert each(soft.rot90(), target, mirror=False) < 1e-3 < each(soft.T, target, mirror=False)
    assert each(soft.rot90(), target, upright=True) > 0.05
    for other in (plain, button(12).sigmoid()):
        assert each(other, target, outer_only=True) < 1e-3 < each(other, target) / 10
    assert each(soft, plain) > 0.05


def test_targets_of_any_kind_and_lists_of_any_sizes(device):
    soft = F.avg_pool2d(MASKS.flip(0).float(), 3, 1, 1).to(device).requires_grad_()
    expected = each(soft, MASKS)
    for targets in (MASKS.numpy(), list(MASKS), MASKS[:, None].byte() * 255):
        torch.testing.assert_close(each(soft, targets), expected)
    for targets in (gpushape.trace(MASKS), OUTLINES, shapely.polygons(OUTLINES.numpy())):
        torch.testing.assert_close(each(soft, targets), expected, atol=0.03, rtol=0)
    assert each(button().sigmoid(), gpushape.trace(button() > 0)) < 1e-3
    padded = [F.pad(mask, (row, 0)) for row, mask in enumerate(soft)]
    torch.testing.assert_close(found := each(padded, MASKS), expected)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), soft) for x in (found, expected)))
    torch.testing.assert_close(
        each(soft.view(2, 2, 64, 64), MASKS.view(2, 2, 64, 64)), expected.view(2, 2)
    )
    torch.testing.assert_close(ShapeLoss()(soft, MASKS), expected.mean())
    torch.testing.assert_close(ShapeLoss(reduction="sum")(soft, MASKS), expected.sum())


@pytest.mark.parametrize("flags", FLAGS, ids=str)
def test_an_empty_side_costs_more_than_a_wrong_shape_and_is_told_which_way_to_go(flags, device):
    targets = torch.stack([button() > 0, MASKS[0] & False, MASKS[0] & False, MASKS[1]])
    logits = (
        torch.stack([MASKS[0] & False, button() > 0, MASKS[0] & False, MASKS[2]]) * 6.0 - 3
    ).to(device)
    with torch.autograd.set_detect_anomaly(True):
        losses = each(logits.requires_grad_(), targets, logits=True, **flags)
        losses.sum().backward()
    assert losses[2] == 0 < losses[3] < 1 < losses[:2].min() and losses.max() <= 2
    assert (logits.grad[0] < 0).all() and (logits.grad[1] > 0).all() and not logits.grad[2].any()


@pytest.mark.parametrize("size", [(2, 9, 9), (0, 9, 9), (2, 0, 0), (2, 9, 2), (2, 0, 2), (0, 9, 2)])
def test_nothing_at_all_still_has_a_gradient(size):
    nothing = torch.zeros(size, requires_grad=True)
    loss = ShapeLoss(same_size=True)(nothing, nothing.detach())
    loss.backward()
    assert loss == 0 and not nothing.grad.any()


def test_noise_specks_and_infinite_logits_have_moderate_gradients():
    noise = torch.randn(4, 64, 64, generator=torch.Generator().manual_seed(0))
    speck = torch.full_like(noise, -1).index_put((torch.arange(4),) * 3, torch.tensor(1e-9))
    for logits in (
        noise * 1e-6,
        noise,
        speck,
        torch.ones_like(noise),
        torch.where(MASKS.flip(0), math.inf, -math.inf),
    ):
        loss = ShapeLoss(logits=True)(logits := logits.clone().requires_grad_(), MASKS)
        loss.backward()
        assert 0 < loss < 2 and logits.grad.norm() < 10


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_under_autocast(dtype, device):
    logits = torch.stack([button(), button(5)]).to(device, dtype).requires_grad_()
    with torch.inference_mode():  # nothing that this leaves behind may spoil training
        expected = ShapeLoss(logits=True)(logits.float(), MASKS[:2])
    with torch.autocast(device.type, dtype):
        loss = ShapeLoss(logits=True)(logits, MASKS[:2])
    loss.backward()
    torch.testing.assert_close(loss, expected)
    assert logits.grad.isfinite().all() and logits.grad.any()


def test_mistakes_are_named():
    soft = MASKS.float()
    for predictions, targets, message in [
        (soft * 6 - 3, MASKS, "logits=True"),
        (soft, soft * 255, "targets > 0"),
        (soft, MASKS[:3], r"\[4\] and \[3\]"),
        (soft[:1], MASKS[:1] + 2 * MASKS[1:2].long(), "target 0 is a label image"),
        (gpushape.trace(soft), soft, "network's output first"),
        (soft.movedim(0, -1), MASKS, "last axis"),
        (soft[:2], [soft[0], soft[1] * math.nan], "mask 1 contains NaN"),
        (soft[:2], [OUTLINES[0], OUTLINES[1] / 0], "outline 1 has a coordinate"),
    ]:
        with pytest.raises(InputError, match=message):
            ShapeLoss()(predictions, targets)
    with pytest.raises(InputError, match="reduction"):
        ShapeLoss(reduction="max")
    with pytest.warns(UserWarning, match="logits=False"):
        ShapeLoss(logits=True)(button().sigmoid(), MASKS[0])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(
    ("shapes", "fault"), [(MASKS[:, None] * 6.0 - 3, math.nan), (OUTLINES.float(), math.inf)]
)
def test_an_overflow_makes_a_scaler_skip_the_step(shapes, fault, compiled, device):
    weights = nn.Parameter(shapes.to(device, copy=True))
    optimiser, scaler = torch.optim.SGD([weights], 1), torch.amp.GradScaler(device.type)
    loss, overflow = ShapeLoss(logits=True), torch.zeros_like(weights)
    loss = torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss
    overflow.view(-1)[7] = fault
    for noise, skipped in (overflow, True), (0, False):
        optimiser.zero_grad()
        scaler.scale(value := loss(weights + noise, MASKS.roll(1, 0).to(device))).backward()
        scaler.step(optimiser), scaler.update()
        assert value.isnan() == torch.equal(weights.cpu(), shapes) == skipped


def descend(start, targets, steps, rate, **options):
    values = start.clone().requires_grad_()
    optimiser, loss = torch.optim.Adam([values], rate), ShapeLoss(**options)
    for _ in range(steps):
        optimiser.zero_grad()
        loss(values, targets).backward()
        optimiser.step()
    return values.detach()


def test_adam_brings_random_outlines_ten_times_nearer_to_random_targets():
    start, targets = generate(8, 11), generate(8, 12)
    shrinking = paired(start, targets) / paired(descend(start, targets, 300, 0.01), targets)
    assert shrinking.median() > 10 and shrinking.min() > 3


def test_same_size_adds_what_the_docs_say():
    for shapes, larger in ((OUTLINES, OUTLINES * 2), (button().sigmoid(), button(side=128) > 0)):
        assert (each(shapes, larger, same_size=True) - 0.2).abs().max() < 0.01


def test_adam_moves_a_hole_in_a_mask():
    start, target = button(6).clamp(-3, 3), button() > 0
    moved = descend(start, target, 80, 0.2, logits=True)
    assert each(moved, target, logits=True) < each(start, target, logits=True) / 10
    assert moved[25, 30] > 0 > start[25, 30] and moved[25, 18] < 0 < start[25, 18]


def test_the_example_learns_to_segment():
    example = SimpleNamespace(
        **runpy.run_path(Path(__file__).parents[2] / "examples/train_segmenter.py")
    )
    masks = example.shapes(32, 0, "cpu")
    trained = example.train(masks, weight=5, steps=45, seed=0)
    iou, distance, _ = example.validate(trained, example.photograph(masks), masks)
    assert iou > 0.6 and distance < 1


def network():
    layer = nn.Conv2d(1, 1, 3, padding=1)
    nn.init.constant_(layer.weight, 0.5), nn.init.constant_(layer.bias, -2)
    return layer


def batch():
    """The second rank's predictions and targets are all empty."""
    return torch.cat([MASKS[:2], MASKS[:2] & False])[:, None].float(), torch.cat(
        [MASKS[2:], MASKS[:2] & False]
    )


def train_as(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    shared = nn.parallel.DistributedDataParallel(network())
    images, targets = (side.chunk(2)[rank] for side in batch())
    for _ in range(2):  # a parameter that was left out shows in the second step
        shared.zero_grad()
        ShapeLoss(logits=True)(shared(images), targets).backward()
    torch.save(shared.module.weight.grad, folder / f"{rank}.pt")
    dist.destroy_process_group()


def test_two_ranks_get_the_gradient_of_the_whole_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    torch.multiprocessing.spawn(train_as, (tmp_path,), 2)
    alone, (images, targets) = network(), batch()
    ShapeLoss(logits=True)(alone(images), targets).backward()
    assert alone.weight.grad.any()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone.weight.grad)
