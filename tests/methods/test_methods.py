import pytest
import torch
from figures import POLYGONS, families, moved, polygon

import gpushape
from gpushape import InputError, compare, generate, pairwise, rasterize
from gpushape.geometry import Shapes
from gpushape.methods import WithClosing, get_method
from gpushape.methods.rerank import rerank
from gpushape.options import METHODS

each_method = pytest.mark.parametrize("method", METHODS)


@each_method
@pytest.mark.parametrize("name", POLYGONS)
def test_turning_scaling_mirroring_and_restarting_change_nothing(method, name):
    shape = polygon(name)
    copies = [moved(shape, seed, mirror=seed % 2) for seed in range(3)]
    assert not pairwise(shape, copies, method).any()


@pytest.mark.parametrize("method", ["accurate", "apbap", "sc", "idsc", "pmms"])
def test_mirror_matching_can_be_switched_off(method):
    shape = polygon("eff")
    turned, mirrored = pairwise(
        shape, [moved(shape, 0), moved(shape, 0, True)], method, mirror=False
    )[0]
    assert turned == 0
    assert mirrored > 0.2 * pairwise(shape, polygon("triangle"), method)


@each_method
def test_a_distance_depends_on_its_two_shapes_alone(method, device, backend, reference):
    shapes = generate(9, seed=4)
    expected = reference(pairwise, shapes, method=method)
    assert torch.equal(expected, expected.T)
    assert torch.equal(expected == 0, torch.eye(9, dtype=torch.bool))
    with torch.autocast(device.type), torch.inference_mode():
        found = pairwise(shapes[[7, 2]].to(device), shapes[1:], method)
    assert found.device.type == device.type
    rounding = 1e-5 if method == "apbap" else 1e-6  # only `apbap` sums many floats
    torch.testing.assert_close(found.cpu(), expected[[7, 2], 1:], rtol=rounding, atol=0)


@each_method
def test_shortlists_get_the_same_distances_as_all_pairs(method, device):
    chosen = get_method(method)
    described = chosen.describe(Shapes.of(families(3, 2)[0], device))
    candidates = torch.tensor([[5, 0, 3], [2, 2, 4]], device=device)
    expected = chosen.distances(described, described)[:2].gather(1, candidates)
    torch.testing.assert_close(chosen.rescore(described[:2], described, candidates), expected)


@each_method
def test_degenerate_masks_give_finite_distances(method, device, backend):
    masks = torch.zeros(6, 40, 300, dtype=torch.bool, device=device)
    masks[1, 5, 5] = masks[2, 5, 5:8] = masks[3, 9] = masks[4] = True
    masks[5, ::2, ::2] = masks[5, 1::2, 1::2] = True
    distances = pairwise(masks, method=method)
    assert distances[1:, 1:].isfinite().all()
    assert distances[0].isinf().all()
    assert distances[:, 0].isinf().all()


@each_method
def test_batches_of_none(method):
    assert pairwise([], method=method).shape == (0, 0)
    assert pairwise(generate(2), [], method).shape == (2, 0)
    assert pairwise([], generate(2), method).shape == (0, 2)


def test_a_mask_matches_its_quarter_turn_and_its_own_outline():
    outline = polygon("eff") * 30 + 9.3
    mask = rasterize(outline[None], (200, 150))[0]
    turned, own, other = pairwise(mask, [mask.rot90(), outline, polygon("ell")])[0]
    assert turned == 0
    assert own < other / 5


def test_closing_forgives_a_slit_under_any_method():
    square = [(0, 0), (40, 0), (40, 40), (0, 40)]
    slit = [*square[:3], (21, 40), (21, 8), (20, 8), (20, 40), square[3]]
    shapes = [torch.tensor(square), torch.tensor(slit)]
    plain = pairwise(shapes, method="apbap")[0, 1]
    assert pairwise(shapes, method=WithClosing(get_method("apbap"), alpha=1.2))[0, 1] < plain / 2


def test_reranking_a_query_equals_diffusing_its_neighbourhood(device):
    contours = families(6, 5)[0].to(device)
    method = get_method("fast")
    described = method.describe(Shapes.of(contours))
    graphs = torch.tensor([[0, *range(2, 22)], [1, *range(10, 30)]], device=device)
    together = rerank(method, described, graphs)
    for found, rows in zip(together, graphs, strict=True):
        torch.testing.assert_close(
            found, pairwise(contours[rows], None, "fast", rerank="lcdp")[0, 1:]
        )
    torch.testing.assert_close(rerank(method, described, graphs[[1] * 4]), together[[1] * 4])


@pytest.mark.parametrize("method", ["accurate", "idsc", "apbap"])
@pytest.mark.parametrize("mirror", [False, True])
def test_compare_recovers_the_pose(method, mirror, device):
    first = polygon("eff").to(device)
    z = torch.view_as_complex(first) / (2.5 * torch.e ** (1j * torch.pi / 6)) + 7
    found = compare(first, torch.view_as_real(z.conj().resolve_conj() if mirror else z), method)
    assert (found.distance, found.mirrored, found.view) == (0, mirror, "plain")
    assert (found.rotation, found.scale) == pytest.approx((30, 2.5), rel=0.01)
    assert (found.first[found.pairs[:, 0]] - found.second[found.pairs[:, 1]]).abs().max() < 0.15


def test_compare_names_the_closed_view_that_won():
    wedge = [(0, 0), (60, 0), (45, 40), (0, 25)]
    slit = [wedge[0], (30, 0), (30, 28), (31, 28), (31, 0), *wedge[1:]]
    found = compare(wedge, slit)
    assert "close" in found.view
    assert found.distance == pairwise(wedge, slit)
    assert (found.rotation, found.scale) == pytest.approx((0, 1), abs=1.5, rel=0.05)


def test_bad_requests_name_their_cause():
    shapes = generate(2)
    with pytest.raises(InputError, match="choose from accurate"):
        pairwise(shapes, method="hu")
    with pytest.raises(InputError, match="mirror"):
        pairwise(shapes, method="fast", mirror=False)
    with pytest.raises(InputError, match="other flags"):
        pairwise(shapes, method=get_method("sc"), mirror=False)
    with pytest.raises(InputError, match="use an index"):
        pairwise(shapes, shapes, rerank="lcdp")
    with pytest.raises(InputError, match="limit"):
        pairwise(gpushape.resample(shapes)[[0] * 100_001])
    with pytest.raises(InputError, match="first has 2"):
        compare(shapes, shapes[0])
