import pytest
import scipy.linalg
import torch

from gpushape.descriptors.whitening import leading_axes, second_moments


@pytest.mark.parametrize("features", [20, 300])
def test_leading_axes_solve_the_generalised_eigenproblem(features, device):
    noise = torch.randn(2, 1000, features, generator=torch.Generator().manual_seed(0)).double()
    mix = torch.linalg.qr(noise[0, :features]).Q
    within = second_moments(noise[0])
    total = second_moments(noise[1] / torch.arange(1, features + 1) @ mix)
    ridged = within + torch.eye(features) * 0.5 * within.diagonal().mean()
    values, vectors = map(torch.from_numpy, scipy.linalg.eigh(total, ridged))
    variances, axes = (x.cpu() for x in leading_axes(within.to(device), total.to(device), 0.5, 12))
    torch.testing.assert_close(variances, values.flip(0)[:12], rtol=1e-3, atol=0)
    assert (axes @ ridged @ vectors.flip(1)).diagonal().abs().min() > 0.999
