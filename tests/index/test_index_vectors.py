import numpy as np
import pytest
import torch

import gpushape
from gpushape import InputError, ShapeIndex


@pytest.fixture
def index(device):
    index = ShapeIndex(device=device)
    index.add(gpushape.generate(120), [f"s{n}" for n in range(120)], {"part": [0, 1] * 60})
    index.remove(["s3", "s50"])
    return index


def test_faiss_gives_the_same_answers(index):
    faiss = pytest.importorskip("faiss")
    flat, ids = faiss.IndexFlatL2(128), np.array(index.ids())
    flat.add(index.vectors().numpy())
    squared, rows = flat.search(index.vectors().numpy(), 6)
    graph = index.neighbours(5)
    assert (graph.ids, graph.recall) == (ids.tolist(), 1)
    assert graph.neighbours.tolist() == rows[:, 1:].tolist()
    assert graph.distances.numpy() == pytest.approx(squared[:, 1:] / 2, abs=1e-5)
    assert index.search_vectors(index.vectors(), 6).ids == ids[rows].tolist()


@pytest.mark.parametrize("where", [None, "part=1"])
def test_search_by_vector_is_the_fast_search(index, where):
    queries = gpushape.generate(5, 1)
    expected = index.search(queries, 4, "fast", where=where)
    vectors = gpushape.ShapeEncoder().double()(queries)
    for given in (vectors, vectors.numpy() * 40, vectors.tolist()):
        assert index.search_vectors(given, 4, where=where).rows() == expected.rows()
    assert index.search_vectors(vectors[0].half(), 1, where=where).ids == [expected.ids[0][:1]]
    own = index.search_vectors(index.vectors(["s9", "s1"]), 1, where=where)
    assert (own.ids, own.distances.tolist()) == ([["s9"], ["s1"]], [[0], [0]])
    assert torch.equal(index.vectors(where=where), index.vectors(index.ids(where)))


def test_the_graph_as_a_table_a_matrix_and_by_another_method(index):
    graph = index.neighbours(3, "accurate", where="id<s2")
    shapes = gpushape.generate(120)[[int(id_[1:]) for id_ in graph.ids]]
    distances = gpushape.pairwise(shapes).fill_diagonal_(9)
    assert len(graph.ids) == 32
    assert graph.distances.numpy() == pytest.approx(distances.sort().values[:, :3].numpy())
    assert graph.to_arrow().to_pylist()[4] == {
        "id": "s1",
        "rank": 2,
        "neighbour": graph.ids[distances[1].argsort()[1]],
        "distance": pytest.approx(float(distances[1].sort().values[1])),
    }
    matrix = graph.to_sparse().toarray()
    assert (matrix > 0).sum(1).tolist() == [3] * 32
    assert matrix[matrix > 0] == pytest.approx(distances.numpy()[matrix > 0])


def test_results_may_be_changed_in_place(index):
    before = index.outliers(), index.vectors().clone()
    index.neighbours(16).distances.zero_()
    index.vectors().zero_()
    assert index.outliers() == before[0]
    assert torch.equal(index.vectors(), before[1])


def test_odd_vectors_and_empty_indexes(index, monkeypatch):
    found = index.search_vectors(torch.eye(128)[:2] * torch.tensor([[0], [1]]), 999)
    assert ([len(ids) for ids in found.ids], [skip.id for skip in found.skipped]) == ([0, 118], [0])
    for bad in (np.ones(64), np.ones((1, 1, 128)), np.full(128, np.nan), "text", [[1], [1, 2]]):
        with pytest.raises(InputError, match="vectors"):
            index.search_vectors(bad)
    with pytest.raises(InputError, match="at least 1"):
        index.neighbours(0)
    monkeypatch.setattr("gpushape.index.analysis.graph.MOST_LINKS", 1000)
    with pytest.raises(InputError, match="over the limit"):
        index.neighbours(9)
    empty = ShapeIndex()
    assert empty.vectors().shape == empty.vectors([]).shape == (0, 128)
    assert empty.search_vectors(np.ones(128)).ids == [[]]
    assert empty.neighbours().to_arrow().num_rows == 0
