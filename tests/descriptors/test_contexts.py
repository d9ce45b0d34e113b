import numpy as np
import pytest
import torch
from figures import moved, polygon

from gpushape import generate
from gpushape.descriptors.contexts import RING_EDGES, shape_contexts
from gpushape.geometry import Shapes
from gpushape.geometry.lattice import subsample
from gpushape.methods import get_method
from gpushape.methods.contexts import BAND


def sampled(outlines, n=128):
    return subsample(Shapes.of(outlines).lattice(), n)


def plain_contexts(points):
    z = points[:, 0] + 1j * points[:, 1]
    chord, normal = z - z[:, None], 1j * (np.roll(z, -1) - np.roll(z, 1))
    others = ~np.eye(len(z), dtype=bool)
    ring = np.digitize(abs(chord) / abs(chord)[others].mean(), RING_EDGES)
    votes = np.zeros((len(z), 8, 12))
    for lean in (-0.02, 0.02):
        sector = (np.angle(chord / normal[:, None]) + lean) // (np.pi / 6) % 12
        np.add.at(votes, (others.nonzero()[0], ring[others], sector[others].astype(int)), 1)
    return votes


def plain_distance(a, b):
    """χ² costs and the textbook recurrence in float64, with a charge of 0.3 for each skip."""
    a, b = (votes.reshape(128, -1) / 254 for votes in (a, b))
    cost = ((a[:, None] - b) ** 2 / np.maximum(a[:, None] + b, 1e-12)).sum(2) / 2
    cost = np.stack([np.roll(cost, (shift, -shift), (0, 1)) for shift in BAND.shifts(128)], 2)
    table = np.add.outer(np.arange(129), np.arange(129))[..., None] * np.full(cost.shape[2], 0.3)
    for i in range(128):
        for j in range(128):
            skipped = np.minimum(table[i, j + 1], table[i + 1, j]) + 0.3
            paired = table[i, j] + (cost[i, j] if abs(i - j) <= BAND.width else 1)
            table[i + 1, j + 1] = np.minimum(skipped, paired)
    return table[-1, -1].min() / 128


def test_contexts_follow_the_definition(device, backend):
    points = sampled(generate(4, seed=1))
    votes = shape_contexts(points.to(device), inner=False).cpu().numpy()
    assert (votes.sum((2, 3)) == 254).all()
    assert np.abs(votes - [plain_contexts(p) for p in points.numpy()]).sum() < 0.01 * votes.sum()


def test_inner_contexts_ignore_a_joint():
    straight = [(0, 0), (12, 0), (12, 1), (0, 1)]
    bent = [(0, 0), (6.5, 0), (6.5, 6.5), (5.5, 6.5), (5.5, 1), (0, 1)]
    points = sampled([torch.tensor(straight), torch.tensor(bent)])
    plain, inner = (
        shape_contexts(points, flag).sum((1, 3)).diff(dim=0).abs().sum() for flag in (0, 1)
    )
    assert inner < plain / 2


@pytest.mark.parametrize("inner", [False, True])
def test_a_mirror_image_has_the_sectors_in_reverse(inner):
    votes = shape_contexts(sampled([polygon("eff"), moved(polygon("eff"), 0, True)]), inner)
    assert torch.equal(votes[0].flip(0, 2), votes[1])


def test_the_distance_is_close_to_exact_chi2_alignment(device, backend):
    shapes = [polygon("ell"), polygon("even_ell"), polygon("eff")]
    method, votes = get_method("idsc", mirror=False), shape_contexts(sampled(shapes), True).numpy()
    described = method.describe(Shapes.of(shapes, device))
    found = method.distances(described[:1], described[1:])[0].cpu()
    np.testing.assert_allclose(found, [plain_distance(votes[0], v) for v in votes[1:]], rtol=0.12)
