import os
from pathlib import Path

import pytest
import torch

from gpushape.compute.dispatch import kernels


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def data():
    if "GPUSHAPE_DATA" not in os.environ:
        pytest.skip("GPUSHAPE_DATA is not set, so the public data sets are not at hand")
    return Path(os.environ["GPUSHAPE_DATA"])


@pytest.fixture(params=["never", "always"], ids=["definition", "kernel"])
def backend(request):
    """Run the test on the torch definitions, then on the compiled kernels."""
    with kernels(request.param):
        yield


@pytest.fixture
def reference():
    """Call a function on the torch definitions, whatever the test's backend."""

    def call(function, *arguments, **options):
        with kernels("never"):
            return function(*arguments, **options)

    return call
