import pytest
import torch

from gpushape.compute import tiling
from gpushape.matching.nearest import Nearest, code_distances, paired_code_distances


def codes(count, seed, spread=40):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(-spread, spread + 1, (count, 128), generator=generator, dtype=torch.int8)


def assert_exact(queries, stored, k, device, pieces=1):
    keys = torch.randperm(len(stored), generator=torch.Generator().manual_seed(0))
    nearest = Nearest(queries.to(device), k)
    for rows in torch.arange(len(stored)).chunk(pieces):
        nearest.scan(stored[rows], keys[rows])
    distances, found = (part.cpu() for part in nearest.result())
    by_key = stored[keys.argsort()]
    squared = torch.cdist(queries.double(), by_key.double()).square().round()
    assert torch.equal(found, squared.argsort(stable=True)[:, :k])
    assert torch.equal(distances, code_distances(queries, by_key).gather(1, found))
    assert torch.equal(distances, paired_code_distances(queries, by_key, found))


@pytest.mark.parametrize(
    ("count", "stored", "k", "pieces"),
    [(1, 7, 10, 1), (70, 9001, 10, 1), (3, 20_000, 300, 3), (9, 30_003, 50, 1)],
)
def test_equals_a_full_sort(count, stored, k, pieces, device, backend):
    assert_exact(codes(count, 0), codes(stored, 1), k, device, pieces)


def test_extreme_codes_and_ties(device, backend):
    stored = (codes(5, 1).sign() * 127).repeat(2000, 1)
    assert_exact(torch.cat([stored[:2], -stored[:2]]), stored, 20, device)
    assert_exact(-stored[:1], stored, 20, device)


def test_codes_that_keep_getting_closer(device, backend):
    queries, stored = codes(2, 0), codes(12_000, 1)
    assert_exact(queries, stored[code_distances(queries, stored)[0].argsort().flip(0)], 5, device)


def test_small_tiles(monkeypatch, backend):
    monkeypatch.setattr(tiling, "CPU_BUDGET", 1 << 12)
    assert_exact(codes(4, 0), codes(500, 1), 50, "cpu")
