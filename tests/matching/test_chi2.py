import numpy as np
import pytest
import torch

from gpushape import InputError, chi2
from gpushape.matching.chi2 import weighted_chi2


@pytest.fixture(autouse=True, params=["formula", "product"])
def way(request, monkeypatch):
    few = {"cpu": 1 << 22, "cuda": 1 << 22} if request.param == "product" else {}
    monkeypatch.setattr("gpushape.matching.chi2._FEW_TERMS", few)


def plain_chi2(a, b, weights=1.0):
    a, b = a.double().numpy(), b.double().numpy()
    rows = [((x - b) ** 2 / np.maximum(x + b, 1e-300) * weights).sum(1) / 2 for x in a]
    return np.array(rows)


def counts(rows, bins, seed):
    """Sparse and peaked histograms, with equal and nearly equal rows among them."""
    rng = np.random.default_rng(seed)
    histograms = rng.poisson(rng.gamma(0.4, 12, bins) * rng.gamma(2, 0.5, (rows, bins)))
    histograms = torch.from_numpy(histograms.clip(max=200))
    histograms[1] = histograms[2] = histograms[0]
    histograms[2, histograms[0].argmax()] -= 1
    histograms[3] = 0
    return histograms


FORMS = {
    "bytes": lambda h: h.byte(),
    "floats": lambda h: h.float(),
    "shares": lambda h: h / 200,
    "tiny": lambda h: h * 1e-30,
    "huge": lambda h: h * 1e15,
    "large": lambda h: h * 1_000_003 + 1,
    "continuous": lambda h: h / (1 + h.sum(1, keepdim=True).double()),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rows", "bins"), [(5, 24), (450, 24), (130, 700)])
def test_within_a_thousandth_of_float64(form, rows, bins, device, backend):
    a = FORMS[form](counts(rows, bins, 0))
    b = torch.cat([a[:9], FORMS[form](counts(rows, bins, 1))])
    np.testing.assert_allclose(chi2(a.to(device), b).cpu(), plain_chi2(a, b), rtol=1e-3, atol=0)
    np.testing.assert_allclose(chi2(a.to(device)).cpu(), plain_chi2(a, a), rtol=1e-3, atol=0)


def test_weights_and_autocast(device, backend):
    a, weights = counts(130, 700, 2), torch.linspace(0.01, 3, 700)
    with torch.autocast(device.type, torch.bfloat16):
        found = weighted_chi2(a.to(device), a.to(device).clone(), weights.to(device))
    np.testing.assert_allclose(found.cpu(), plain_chi2(a, a, weights.numpy()), rtol=1e-3, atol=0)


def test_degenerate_histograms(device):
    assert not chi2(torch.zeros(300, 100, device=device)).any()
    assert not chi2(torch.full((300, 100), 7, device=device)).any()
    assert chi2(np.array([[1, 0], [0, 3]], np.uint16)).tolist() == [[0, 2], [2, 0]]
    assert chi2(torch.ones(0, 4), torch.ones(3, 4)).shape == (0, 3)


@pytest.mark.parametrize("bad", [[[1.0, -1.0]], [[1.0, float("nan")]], [[1.0]], [1.0, 2.0]])
def test_bad_histograms_are_refused(bad):
    with pytest.raises(InputError):
        chi2([[1.0, 2.0]], bad)
