import numpy as np
import pytest
import torch
from collection_support import as_if_large
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, squareform

from gpushape.matching.linkage import Tree
from gpushape.matching.neighbours import neighbours_between, neighbours_within


def codes(count, seed=0):
    """Near a sphere of eight dimensions."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 8)) @ np.random.default_rng(9).normal(size=(8, 128))
    return torch.from_numpy((320 * x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.int8))


def by_hand(a, b):
    return cdist(a, b, "sqeuclidean") / (2 * 320**2)


@pytest.mark.parametrize(("count", "k"), [(0, 3), (1, 3), (2, 3), (40, 1), (40, 99), (300, 7)])
def test_small_collections_are_exact_whatever_their_twins(device, backend, count, k):
    given = codes(count)[np.random.default_rng(0).zipf(1.3, count) % max(count, 1)]
    rows, distances, recall = neighbours_within(given.to(device), k)
    matrix = by_hand(given, given) + np.diag(np.full(count, np.inf))
    expected = np.sort(matrix, 1)[:, : min(k, max(count - 1, 0))]
    assert recall == 1
    assert distances.cpu().numpy() == pytest.approx(expected)
    assert np.take_along_axis(matrix, rows.cpu().numpy(), 1) == pytest.approx(expected)
    assert all(len(set(row)) == len(row) for row in rows.tolist())


@pytest.mark.parametrize("aim", [0.7, 0.97])
@pytest.mark.parametrize("within", [True, False])
def test_cells_reach_the_recall_that_they_report(device, monkeypatch, aim, within):
    as_if_large(monkeypatch, aim)
    given = codes(2500)
    queries = given if within else codes(2200, 1)
    matrix = by_hand(queries, given)
    if within:
        np.fill_diagonal(matrix, np.inf)
        found = neighbours_within(given.to(device), 10)
    else:
        found = neighbours_between(queries.to(device), given.to(device), 10)
    measured = np.take_along_axis(matrix, found.rows.cpu().numpy(), 1)
    recall = (measured <= np.sort(matrix, 1)[:, 9:10]).mean()
    assert found.distances.cpu().numpy() == pytest.approx(measured)
    assert recall == pytest.approx(aim, abs=0.02)
    assert found.recall == pytest.approx(recall, abs=0.02)
    assert found.recall < 1


def test_lists_are_full_when_cells_are_small(monkeypatch):
    as_if_large(monkeypatch, 0.1)
    rows, distances, _ = neighbours_within(codes(300), 60)
    assert all(len(set(row)) == 60 for row in rows.tolist())
    assert distances.max() < 2


def test_very_many_equal_codes_are_searched_once():
    rows, distances, recall = neighbours_within(codes(3)[[0, 1] * 50_000 + [2]], 3)
    assert recall == 1
    assert rows[[0, 1, 2, 99_999]].tolist() == [[2, 4, 6], [3, 5, 7], [0, 4, 6], [1, 3, 5]]
    assert not distances[:-1].any()


@pytest.mark.parametrize("seed", range(4))
def test_the_tree_is_scipys_average_linkage(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random((70, 70)) * ((rng.random((70, 70)) < 0.06) | np.eye(70, k=1, dtype=bool))
    weights = np.triu(weights, 1) + np.triu(weights, 1).T
    tree = Tree(70)
    tree.grow(sparse.csr_array(weights), np.ones(70), np.arange(70))
    theirs = linkage(squareform(1 - weights, checks=False), "average")
    for count in (1, 2, 9, 40, 70):
        ours, expected = tree.groups(count), fcluster(theirs, count, "maxclust")
        assert ((ours[:, None] == ours) == (expected[:, None] == expected)).all()


def test_equal_links_still_make_one_tree():
    ring = np.roll(np.eye(30), 1, 1)
    tree = Tree(30)
    tree.grow(sparse.csr_array(ring + ring.T), np.ones(30), np.arange(30))
    assert [len(set(tree.groups(count))) for count in range(1, 31)] == [*range(1, 31)]
