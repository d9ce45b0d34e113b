import numpy as np
import pytest
import torch

from gpushape.matching.alignment import COST_SHIFT, FULL_GAIN, Band, best_gains, correspondence


def plain_gain(a, b, band):
    """The textbook recurrence in float64, on the whole table, with no gain outside the band."""
    n, best = len(a), 0
    cost = ((a[:, None].astype(float) - b) ** 2).sum(2) // 2**COST_SHIFT
    for shift in band.shifts(n):
        gain = np.roll(FULL_GAIN - cost, (shift, -shift), (0, 1)).tolist()
        table = [[0.0] * (n + 1) for _ in range(n + 1)]
        for i in range(n):
            for j in range(n):
                paired = table[i][j] + gain[i][j] if abs(i - j) <= band.width else 0
                table[i + 1][j + 1] = max(paired, table[i][j + 1], table[i + 1][j])
        best = max(best, table[n][n])
    return best


def features(*shape, seed):
    """Spread so that about half of all pairings gain something."""
    generator = torch.Generator().manual_seed(seed)
    return (torch.randn(shape, generator=generator) * 90 / shape[-1] ** 0.5).to(torch.int8)


@pytest.mark.parametrize(
    ("n", "depth", "band"), [(32, 32, Band(4, 3)), (64, 64, Band(16, 6)), (128, 192, Band(8, 12))]
)
def test_gains_equal_the_plain_recurrence(n, depth, band, device, backend):
    a, b = features(2, 2, n, depth, seed=0), features(5, n, depth, seed=1)
    candidates = torch.tensor([[4, 0], [1, 4]])
    gains = best_gains(a.to(device), b.to(device), candidates.to(device), band)
    expected = [
        [max(plain_gain(side.numpy(), b[c].numpy(), band) for side in sides) for c in row]
        for sides, row in zip(a, candidates, strict=True)
    ]
    assert gains.tolist() == expected


def test_partial_blocks_and_symmetry(device, backend):
    shapes = features(139, 32, 32, seed=2).to(device)
    everyone = torch.arange(139, device=device).expand(139, -1)
    gains = best_gains(shapes[:, None], shapes, everyone, Band(4, 3))
    assert torch.equal(gains, gains.T)
    assert (gains.diagonal() == 32 * FULL_GAIN).all()
    assert best_gains(shapes[:, None], shapes, everyone[:, :0], Band(4, 3)).shape == (139, 0)


def test_the_correspondence_earns_the_best_gain(device):
    a, b, band = features(6, 2, 32, 32, seed=3), features(6, 32, 32, seed=4), Band(4, 5)
    b[0] = a[0, 1].roll(8, 0)
    found = correspondence(a.to(device), b.to(device), band)
    assert torch.equal(found.gain.cpu(), best_gains(a, b, torch.arange(6)[:, None], band)[:, 0])
    assert found.partner[0].tolist() == [(i + 8) % 32 for i in range(32)]
    for sides, other, gain, side, partner in zip(a, b, *(x.cpu() for x in found), strict=True):
        mine, theirs = (partner >= 0).nonzero()[:, 0], partner[partner >= 0]
        cost = (sides[side, mine].long() - other[theirs]).square().sum(1) >> COST_SHIFT
        assert (FULL_GAIN - cost).sum() == gain
        assert (theirs.roll(-1) <= theirs).sum() == 1  # in order, wrapping around once
