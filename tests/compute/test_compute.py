import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from gpushape import InputError, ShapeEncoder, chi2, generate, kernels, lcdp, pairwise, resample
from gpushape.compute import devices, dispatch, products, tiling
from gpushape.compute.chunks import chunks
from gpushape.compute.products import batched_inner_products
from gpushape.compute.threads import in_threads

CPU = torch.device("cpu")


def run_python(*arguments, **variables):
    tests = Path(__file__).parents[1]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tests), *sys.path]), **variables}
    done = subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_tiles_follow_each_items_size(monkeypatch):
    monkeypatch.setattr(tiling, "CPU_BUDGET", 10)
    tiles = tiling.tiled(lambda tile: (tile.start, tile.stop), 5, [4, 4, 99, 3, 3], CPU)
    assert list(tiles) == [(0, 2), (2, 3), (3, 5)]


def test_tiles_shrink_when_memory_runs_out():
    def double(rows, room=3):
        if len(rows) > room:
            raise torch.OutOfMemoryError
        return 2 * rows

    assert torch.equal(tiling.map_rows(double, torch.arange(50), 1), 2 * torch.arange(50))
    with pytest.raises(torch.OutOfMemoryError):
        tiling.map_rows(lambda rows: double(rows, room=0), torch.arange(50), 1)


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_matrix_is_filled_in_blocks(symmetric):
    x = torch.arange(203.0)
    band = lambda rows: lambda columns: x[rows, None] * x[columns]  # noqa: E731
    assert torch.equal(tiling.pair_matrix(band, (203, 203), 1 << 20, CPU, symmetric), x.outer(x))


@pytest.mark.parametrize("has_int8", [False, products.cpu_has_int8()])
@pytest.mark.parametrize("rows", [0, 1, 37])
def test_products_are_exact_under_autocast(rows, has_int8, device, monkeypatch):
    monkeypatch.setattr(products, "cpu_has_int8", lambda: has_int8)
    a, b = torch.randint(-127, 128, (2, 37, 128), generator=torch.Generator().manual_seed(0))
    with torch.autocast(device.type):
        found = products.inner_products(a[:rows].to(device, torch.int8), b.to(device, torch.int8))
    assert torch.equal(found.cpu().long(), a[:rows] @ b.T)


def test_threads_cover_every_item_once_and_leave_torch_alone():
    threads, seen = torch.get_num_threads(), []
    in_threads(lambda tile: seen.extend(range(tile.start, tile.stop)), 1001, grain=7)
    assert sorted(seen) == list(range(1001))
    assert torch.get_num_threads() == threads


def test_a_small_job_compiles_nothing_and_prints_nothing():
    job = """
import sys, torch, gpushape
device = "cuda" if torch.cuda.is_available() else "cpu"
gpushape.pairwise(gpushape.rasterize(gpushape.generate(4).to(device) * 30 + 32, (64, 64)))
assert not [name for name in sys.modules if name.endswith(("_cpu", "_cuda")) and "gpushape" in name]
"""
    done = run_python("-c", job, GPUSHAPE_KERNELS="auto")
    assert done.stdout + done.stderr == ""


def test_an_unknown_policy_is_refused(monkeypatch):
    with pytest.raises(InputError, match="sometimes"), kernels("sometimes"):
        pass
    monkeypatch.setenv("GPUSHAPE_KERNELS", "sometimes")
    with pytest.raises(InputError, match="GPUSHAPE_KERNELS"):
        resample(generate(1))


def test_the_choice_of_kernel_is_logged_and_leaves_the_environment_alone(caplog):
    before, outlines = dict(os.environ), generate(1)
    with caplog.at_level("INFO", "gpushape.kernels"):
        for policy in ("never", "always", "always"):
            with kernels(policy):
                resample(outlines, margin=False)
                assert os.environ == before
    assert caplog.messages == [
        "sample_rings on cpu: torch (the policy is never)",
        "sample_rings on cpu: kernel (the policy is always)",
    ]


@pytest.mark.skipif(not find_spec("triton") or torch.cuda.is_available(), reason="for CPU machines")
@pytest.mark.parametrize("mode", ["values", "build"])
def test_triton_kernels_without_a_gpu(mode):
    checked = run_python(Path(__file__).with_name("triton_check.py"), mode).stdout.split()
    files = Path(tiling.__file__).parents[1].glob("*/kernels/*_cuda.py")
    assert {*checked, "angles"} == {file.stem.removesuffix("_cuda") for file in files}


def test_chunks_end_at_a_length_or_a_weight():
    assert list(chunks(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert list(chunks(range(6), iter([1, 2, 9, 9]))) == [[0], [1, 2], [3, 4, 5]]
    assert list(chunks([9, 1, 1, 1, 4, 1], 3, int, 5)) == [[9], [1, 1, 1], [4, 1]]


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("lack", ["headers", "a working build"])
def test_a_toolchain_that_cannot_build_means_plain_torch(monkeypatch, tmp_path, lack):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (9, 0))
    if lack == "headers":
        monkeypatch.setattr(dispatch.sysconfig, "get_config_var", lambda name: str(tmp_path))
        monkeypatch.setattr(dispatch.sysconfig, "get_path", lambda name: str(tmp_path))
    else:
        monkeypatch.setattr(dispatch, "import_module", lambda name: subprocess.check_call("false"))
    assert not dispatch._triton_runs.__wrapped__(torch.device("cuda"))


class OnMps(torch.Tensor):
    """Stands in for an MPS tensor: it can only be moved."""

    is_mps = True

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        assert function.__name__ in ("cpu", "detach", "__get__"), f"{function} ran on MPS"
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
            return result.clone() if function.__name__ == "cpu" else result


@pytest.mark.parametrize("call", [pairwise, ShapeEncoder(), chi2, lcdp])
def test_mps_tensors_are_computed_on_the_cpu(call):
    given = generate(3) if call not in (chi2, lcdp) else pairwise(generate(3))
    assert torch.equal(call(given.as_subclass(OnMps)), call(given))
    assert devices.choose_device("mps") == CPU


def test_the_submodules_that_the_docs_name_load_on_use():
    job = "import gpushape; print(gpushape.io.load.__name__, gpushape.index.join.__name__)"
    assert run_python("-c", job).stdout.split() == ["load", "join"]


@pytest.mark.parametrize("rows", [1, 3])
def test_products_are_exact_in_any_layout(rows, device):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randint(-127, 128, (2, 64, n), generator=generator).mT for n in (rows, 40))
    for x, y in ((a, b), (b, a)):
        found = batched_inner_products(x.to(device, torch.int8), y.to(device, torch.int8))
        assert torch.equal(found.cpu().long(), x @ y.mT)
