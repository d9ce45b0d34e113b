import math

import pytest
import torch
from figures import drawn, face, moved, polygon, with_holes

from gpushape import Model, ShapeEncoder, compare, fit, pairwise
from gpushape.methods import WithClosing, fitting, get_method
from gpushape.options import METHODS

DISC = drawn(discs=[(48, 48, 42)])


@pytest.mark.parametrize("method", METHODS)
def test_our_methods_see_holes_and_parts_and_the_papers_do_not(method):
    dotted = drawn((40, 40, 52, 90)), drawn((40, 40, 52, 90), discs=[(46, 20, 8)])
    for a, b in ((DISC, face()), dotted):
        distance = float(pairwise(a, b, method))
        assert distance > 0.3 if method in ("accurate", "fast") else distance == 0
        assert pairwise(a, b, method, outer_only=True) == 0


@pytest.mark.parametrize("method", ["accurate", "fast"])
def test_a_whole_shape_is_nearest_to_its_turned_mirrored_and_redrawn_copies(
    method, device, backend
):
    shapes = torch.stack([face(), *with_holes(15)]).to(device)
    for copies in (shapes.rot90(1, (1, 2)), shapes.flip(1)):
        assert pairwise(shapes, copies, method).diagonal().max() < 0.02
    assert pairwise(face(250), shapes, method).argmin() == 0


@pytest.mark.parametrize("flags", [{}, {"upright": True, "same_size": True}])
@pytest.mark.parametrize("method", ["accurate", "fast"])
def test_whole_distances_depend_on_their_two_shapes_alone(
    method, flags, device, backend, reference
):
    shapes = with_holes(9)
    expected = reference(pairwise, shapes, method=method, **flags)
    assert torch.equal(expected, expected.T)
    with torch.autocast(device.type), torch.inference_mode():
        found = pairwise(shapes[[7, 2]].to(device), shapes[1:], method, **flags)
    torch.testing.assert_close(found.cpu(), expected[[7, 2], 1:], rtol=1e-6, atol=0)


def test_an_encoder_can_ignore_holes():
    assert torch.equal(ShapeEncoder(outer_only=True)(face()), ShapeEncoder()(DISC))


def test_a_batch_that_threads_share_gives_what_its_rows_do(backend):
    shapes, encoder = with_holes(150), ShapeEncoder()
    with torch.inference_mode(), torch.autocast("cpu"):
        together = encoder(shapes.clone())
    assert torch.equal(together, torch.cat([encoder(rows) for rows in shapes.split(50)]))


def test_specks_and_pinholes_change_nothing():
    noisy = face()
    noisy[1, 1], noisy[48, 48:50] = True, False
    assert torch.equal(ShapeEncoder()(noisy), ShapeEncoder()(face()))


@pytest.mark.parametrize("method", METHODS)
def test_upright_tells_a_turn_and_a_mirror_image_but_not_a_size(method):
    shape = polygon("eff")
    poses = [shape * 7 + 3, -shape, shape * torch.tensor([-1, 1])]
    same, *turned = pairwise(shape, poses, method, upright=True)[0]
    assert same == 0
    assert min(turned) > 0.3 * pairwise(shape, polygon("triangle"), method)


@pytest.mark.parametrize("method", METHODS)
def test_a_size_adds_half_its_logarithm_on_the_methods_scale(method):
    shape, ratios = polygon("eff"), [1, 1.2, 2, 0.25, 1000]
    turned = [-shape * ratio for ratio in ratios]
    found = pairwise(shape, turned, method, same_size=True)[0] / get_method(method).unrelated
    assert found[0] == 0 < found[1]
    assert found.tolist() == pytest.approx([abs(math.log(r)) / 2 for r in ratios], abs=0.06)


def test_closing_keeps_the_pose():
    method, shape = WithClosing(get_method("apbap", upright=True), alpha=1), polygon("eff")
    same, turned = pairwise(shape, [shape * 3, moved(shape, 1)], method)[0]
    assert same == 0 < 10 < turned


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirror", [False, True])
def test_compare_finds_the_pose_from_the_holes_of_a_disc(turns, mirror, device):
    second = face(192).to(device).rot90(turns)
    found = compare(face().to(device), second.flip(0) if mirror else second)
    assert (found.mirrored, found.scale) == (mirror, pytest.approx(0.5, rel=0.02))
    assert abs((found.rotation - 90 * turns + 180) % 360 - 180) < 2
    ours, theirs = torch.cat(found.first_rings), torch.cat(found.second_rings)
    assert len(found.second_rings) == 4
    assert torch.cdist(ours, theirs).amin(1).max() < 2


def test_compare_upright_turns_nothing():
    found = compare(face(), face().flip(0), upright=True)
    assert (found.mirrored, found.rotation) == (False, 0)
    assert (
        found.distance
        == pairwise(face(), face().flip(0), upright=True)
        > found.field_distance / 2
        > 0
    )


def test_a_fitted_model_sees_holes_too(monkeypatch):
    monkeypatch.setattr(fitting, "shows_gain", lambda *_: True)
    monkeypatch.setattr(fitting, "_CLEAR", 0)
    assert (model := fit(with_holes(40))) != Model.default()
    assert pairwise(DISC, face(), "fast", model=model) > 0.3
