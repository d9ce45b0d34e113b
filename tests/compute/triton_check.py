"""Run every Triton kernel without a GPU: `values` by the interpreter, or `build` for an H100."""

import os
import sys
from importlib import import_module
from unittest.mock import Mock

BUILD = sys.argv[1] == "build"
os.environ.update(TRITON_INTERPRET=str(int(not BUILD)), GPUSHAPE_KERNELS="never")


def compile_instead_of_launching():
    import triton
    from triton.backends.compiler import GPUTarget

    driver = Mock(get_current_target=lambda: GPUTarget("cuda", 90, 32))
    driver.get_current_device = driver.get_current_stream = lambda *_: 0
    triton.runtime.driver.set_active(driver)
    triton.JITFunction.__getitem__ = lambda self, grid: (
        lambda *args, **kwargs: self.run(*args, grid=grid, warmup=True, **kwargs)
    )


def cases():
    import torch
    from figures import polygon

    from gpushape import generate
    from gpushape.descriptors import angular, contexts, inner
    from gpushape.geometry import Shapes, rolling
    from gpushape.geometry.lattice import subsample
    from gpushape.geometry.sampling import sample_rings
    from gpushape.matching import alignment, chi2, diffusion, nearest

    torch.manual_seed(0)
    points = Shapes.of(generate(2)).lattice()
    features = torch.randint(-13, 14, (5, 2, 32, 96), dtype=torch.int8)
    codes = torch.randint(-40, 41, (5000, 128), dtype=torch.int8)
    counts, pairs = torch.randint(0, 9, (6, 150)).byte(), torch.randint(0, 5, (2, 21))
    no_matches = torch.zeros(3, 0, dtype=torch.int64)

    rings = torch.cat([*generate(2), polygon("even_ell"), polygon("rectangle").flip(0)])
    yield "sampling", sample_rings, (rings, torch.tensor([0, 200, 400, 400, 406, 410]), 200)
    yield "angular", angular.histograms, (points, angular.GRID[::5])
    yield "inner", inner.shortest_paths, (subsample(points, 24),)
    yield "rolling", rolling.roll_disk, (points[:, ::2], torch.tensor([900.0, -400.0]).double())
    few = subsample(points, 24)
    bounds = (torch.arange(1, 8) * 50_000).int().repeat(2, 1)
    yield "contexts", contexts.count_votes, (few, inner.shortest_paths(few), bounds)
    yield "chi2", chi2.chi2_by_formula, (counts[:, :9], codes[:70, :9].abs().double(), None)
    yield "chi2", chi2.chi2_by_formula, (counts.float(), counts, torch.rand(150))
    yield "chi2", chi2.chi2_of_pairs, (counts, counts, *pairs, torch.rand(150))
    yield "nearest", nearest.merge_nearest, (codes[-3:], codes, torch.randperm(5000), no_matches, 7)
    graph = torch.randint(0, 9, (9, 4)), torch.rand(9, 4)
    yield "diffusion", diffusion.sparse_steps, (torch.rand(9, 130), *graph, 3)
    band = alignment.Band(2, 2)
    yield "alignment", alignment.best_gains, (features[:2], features[:, 1], pairs, band)


if __name__ == "__main__":
    from torch.testing import assert_close

    if BUILD:
        compile_instead_of_launching()
    for name, stage, arguments in cases():
        package = stage.__module__.rpartition(".")[0]
        kernel = getattr(import_module(f"{package}.kernels.{name}_cuda"), stage.__name__)
        result = kernel(*arguments)
        if not BUILD:
            assert_close(result, stage(*arguments), msg=lambda why, name=name: f"{name}: {why}")
        print(name)
