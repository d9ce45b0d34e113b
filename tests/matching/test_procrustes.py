import numpy as np
import pytest
import torch
from scipy.linalg import orthogonal_procrustes

from gpushape import generate, resample
from gpushape.matching.procrustes import fit_onto, superimpose


def posed(outlines, seed, mirror=True):
    """Moved, turned, scaled, perhaps mirrored, and started elsewhere."""
    rng, z = np.random.default_rng(seed), torch.view_as_complex(outlines).numpy()
    z = np.where(rng.random((len(z), 1)) < 0.5 * mirror, z.conj()[:, ::-1], z)
    factor, shift = np.exp(rng.normal(size=(2, len(z), 1)) * [[[1 + 3j]], [[3 + 3j]]])
    z = [np.roll(row, rng.integers(200)) for row in z * factor + shift]
    return torch.view_as_real(torch.from_numpy(np.array(z)))


@pytest.fixture(scope="module")
def blobs():
    return resample(generate(5)).points


def test_copies_in_any_pose_coincide_within_their_groups(blobs):
    groups = torch.arange(30) % 5
    given = posed(blobs[groups], seed=0)
    aligned = superimpose(given, groups)
    torch.testing.assert_close(aligned, aligned[groups], atol=1e-6, rtol=0)
    first = given[:5] - given[:5].mean(1, keepdim=True)
    first /= first.square().sum(2).mean(1).sqrt()[:, None, None]
    torch.testing.assert_close(aligned[:5], first, atol=1e-6, rtol=0)


def test_the_fit_is_as_good_as_the_best_of_all_starts(blobs):
    target = fit_onto(blobs[:1], blobs[0], mirror=True, upright=False)[0].numpy()
    for outline in fit_onto(posed(blobs, 1), blobs[0], mirror=True, upright=False).numpy():
        tries = (np.roll(way, n, 0) for way in (outline, outline[::-1]) for n in range(200))
        best = max(orthogonal_procrustes(points, target)[1] for points in tries)
        assert (outline * target).sum() == pytest.approx(best, rel=1e-4)


def test_the_start_may_lie_between_points():
    def egg(start):
        angle = (torch.arange(200, dtype=torch.float64) + start) * torch.pi / 100
        return torch.stack([2 * angle.cos() + 0.3 * (2 * angle).cos(), angle.sin()], 1)

    a, b = superimpose(torch.stack([egg(0), egg(17.5)]))
    assert (a - b).abs().max() < 1e-3  # half a step is 0.02


def test_mirroring_and_turning_can_be_forbidden(blobs):
    shape = blobs[0]
    mirrored, turned = shape.flip(0) * torch.tensor([1, -1]), -shape
    for other, flags in ((mirrored, {"mirror": False}), (turned, {"upright": True})):
        pair = torch.stack([shape, other])
        assert superimpose(pair).diff(dim=0).abs().max() < 1e-6
        assert superimpose(pair, **flags).diff(dim=0).abs().max() > 0.05


def test_an_empty_shape_stays_zeros(blobs):
    aligned = superimpose(torch.cat([blobs[:1] * 0, blobs]))
    assert not aligned[0].any()
    assert aligned.isfinite().all()
    assert superimpose(blobs[:0]).shape == (0, 200, 2)
