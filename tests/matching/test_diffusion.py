import numpy as np
import pytest
import torch

from gpushape import InputError, lcdp


def cloud_distances(count, seed):
    points = torch.randn(count, 5, generator=torch.Generator().manual_seed(seed))
    return (points[:, None] - points).norm(dim=2)


def dense_diffusion(d, k, steps):
    local = np.sort(d)[:, :k].mean(1)
    sigma = 0.4 * (local[:, None] + local) / 2
    w = np.exp(-(d**2) / (2 * sigma**2)) / sigma
    w /= w.sum(1, keepdims=True)
    p = np.where(w >= np.sort(w)[:, [-k]], w, 0)
    p /= p.sum(1, keepdims=True)
    for _ in range(steps):
        w = p @ w @ p.T
    return -np.log(w / w.max(1, keepdims=True))


def dense_lcdp(d, k, steps):
    near = d / np.sort(d)[:, : k or 17].mean()
    if k:
        return (dense_diffusion(d, k, steps) + 0.3 * near) * (d > 0)
    result = kind_size(d) / 17 * dense_diffusion(d, 17, steps) + (0.3 + (100 / len(d)) ** 2) * near
    result += 0.3 * np.minimum(dense_diffusion(d, 5, steps), 5)
    for row, order in zip(result, d.argsort(), strict=True):
        row[order[1]] = 0.99 * row[order[1:]].min()
    return result * (d > 0)


def kind_size(d):
    rank, n = d.argsort().argsort(), len(d)

    def returned(size):
        share = (((rank < size) & (size > rank.T)).sum() - n) / (n * (size - 1))
        return (share - (size - 1) / n) / (1 - (size - 1) / n)

    return max(range(2, 18), key=returned)


@pytest.mark.parametrize("k", [12, None])
def test_equals_dense_products_alone_and_in_a_batch(device, backend, k):
    batch = torch.stack([cloud_distances(300, seed) for seed in range(2)])
    expected = [dense_lcdp(d.double().numpy(), k, 9) for d in batch]
    np.testing.assert_allclose(lcdp(batch.to(device), k, 9).cpu(), expected, atol=2e-3)
    np.testing.assert_allclose(lcdp(batch[1].to(device), k, 9).cpu(), expected[1], atol=2e-3)


@pytest.mark.parametrize("count", [12, 60, 400])
def test_the_nearest_match_stays_first(count, device):
    distances = cloud_distances(count, count).to(device)
    assert torch.equal(lcdp(distances).argsort()[:, :2], distances.argsort()[:, :2])


def test_duplicates_come_first_and_unreached_shapes_keep_their_order(device):
    places = torch.tensor([0.0] * 20 + [900 + i / 10 for i in range(20)], device=device)
    diffused = lcdp((places[:, None] - places).abs())
    assert diffused.isfinite().all()
    assert not diffused[0, :20].any()
    assert diffused[0].argsort(stable=True).tolist() == list(range(40))


@pytest.mark.parametrize("count", [0, 1, 2, 4])
def test_fewer_shapes_than_neighbours(count):
    places = torch.tensor([0.0, 1.0, 5.0, 20.0])[:count]
    diffused = lcdp((places[:, None] - places).abs())
    assert diffused.isfinite().all()
    assert diffused[:1].argsort().flatten().tolist() == list(range(count))
    assert not lcdp(torch.zeros(count, count)).any()


def test_an_infinitely_far_shape_stays_so():
    distances = cloud_distances(30, 0)
    distances[3] = distances[:, 3] = torch.inf
    assert torch.equal(lcdp(distances).isfinite(), distances.isfinite())
    assert not lcdp(distances).isnan().any()


@pytest.mark.parametrize("bad", [torch.ones(2, 3), -torch.ones(2, 2), torch.zeros(2, 2) / 0])
def test_bad_matrices_are_refused(bad):
    with pytest.raises(InputError):
        lcdp(bad)


def test_rounding_on_the_diagonal_is_forgiven():
    distances = cloud_distances(30, 0)
    rounded = distances + torch.linspace(-1e-4, 1e-4, 30).diag()
    torch.testing.assert_close(lcdp(rounded), lcdp(distances), atol=1e-3, rtol=0)
