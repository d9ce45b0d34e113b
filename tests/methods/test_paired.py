import warnings

import pytest
import torch
import torch.nn.functional as F

import gpushape
from gpushape import (
    InputError,
    ShapeEncoder,
    generate,
    paired,
    pairwise,
    rasterize,
    resample,
    trace,
)
from gpushape.compute import tiling
from gpushape.methods import WithClosing, get_method
from gpushape.options import METHODS

FLAGS = [{}, {"mirror": False}, {"upright": True, "same_size": True}, {"outer_only": True}]


@pytest.fixture(scope="module")
def masks():
    drawn = rasterize(generate(12) * 30 + 32, (64, 64), strokes=True)
    drawn[::3, 2:12, 2:12] = True
    drawn[4] = False
    return drawn


@pytest.mark.parametrize("flags", FLAGS, ids=str)
@pytest.mark.parametrize("method", METHODS)
def test_it_is_the_diagonal_of_pairwise(masks, device, method, flags):
    if method == "fast" and flags == {"mirror": False}:
        flags = {"upright": True}
    a, b = masks[2:5].to(device), masks[7:10]
    found = paired(a, b, method, **flags)
    torch.testing.assert_close(found, pairwise(a, b, method, **flags).diagonal())
    assert found.isinf().tolist() == [False, False, True]


def test_kernels_tiles_and_method_values_change_nothing(masks, backend, reference, monkeypatch):
    method = WithClosing(get_method("accurate"))
    expected = reference(pairwise, masks[:5], masks[7:], method).diagonal()
    monkeypatch.setattr(tiling, "CPU_BUDGET", 1 << 17)
    torch.testing.assert_close(paired(list(masks[:5]), gpushape.trace(masks[7:]), method), expected)


def test_each_shape_needs_one_partner(masks):
    assert paired(masks[:0], masks[:0]).shape == (0,)
    with pytest.raises(InputError, match=r"got \[12\] and \[1\]"):
        paired(masks, masks[0])
    with pytest.raises(InputError, match=r"got \[3, 4\] and \[4, 3\]"):
        paired(masks.view(3, 4, 64, 64), masks.view(4, 3, 64, 64))


def test_channels_keep_their_axis_or_follow_each_other(masks):
    stack, others = masks.view(4, 3, 64, 64), masks.roll(1, 0)
    for given in (stack, stack.numpy(), stack.float().to(memory_format=torch.channels_last)):
        assert torch.equal(paired(given, others.view_as(stack)), paired(masks, others).view(4, 3))
        assert torch.equal(ShapeEncoder()(given), ShapeEncoder()(masks).view(4, 3, 128))
    assert torch.equal(gpushape.trace(stack).points, gpushape.trace(masks).points)
    assert torch.equal(gpushape.close(stack), gpushape.close(masks).view_as(stack))


@pytest.mark.parametrize("channels", [2, 3, 6])
def test_channels_last_are_refused(masks, channels):
    with pytest.raises(InputError, match=r"movedim\(-1, 1\)"):
        ShapeEncoder()(masks.view(-1, channels, 64, 64).movedim(1, -1).float())


def test_the_advice_for_a_map_of_classes_works(masks):
    classes = masks[:2].long()
    scores = F.one_hot(classes, 2).movedim(-1, 1)
    with pytest.raises(InputError, match="one_hot"):
        paired(scores.float(), classes)
    assert not paired(scores.float(), scores).any()


@pytest.mark.parametrize(
    "call", [pairwise, lambda x: paired(x, x), ShapeEncoder(), lambda x: pairwise(trace(x))]
)
def test_a_term_without_gradients_says_so_and_still_serves_as_a_feature(masks, call):
    soft = masks[:2].float().requires_grad_()
    for given in (soft, list(soft)):
        with pytest.warns(UserWarning, match="no gradient.*ShapeLoss") as caught:
            assert call(given).numpy().shape[0] == 2
        assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        call(soft.detach())
        with torch.no_grad():
            call(soft)


def test_resampled_points_say_that_they_have_no_gradient():
    with pytest.warns(UserWarning, match="resample has no gradient"):
        resample(torch.rand(2, 9, 2, requires_grad=True))
