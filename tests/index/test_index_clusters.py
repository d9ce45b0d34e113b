import numpy as np
import pytest
import torch
from collection_support import as_if_large, kinds
from scipy.spatial.distance import cdist

import gpushape
from gpushape import InputError, ShapeIndex


def index_of(shapes, device="cpu", **more):
    index = ShapeIndex(device=device)
    index.add(shapes, **more)
    return index


def agreement(found, labels):
    """The Jaccard index of the pairs that each puts together."""
    a, b = (np.equal.outer(x, x) for x in ([member.cluster for member in found], labels))
    return (a & b).sum() / (a | b).sum()


@pytest.mark.parametrize("count", [None, 6])
def test_kinds_become_clusters_and_neighbours_on_the_map(device, count):
    shapes, labels = kinds(6, 14, 0.3)
    index = index_of(shapes[4:], device, metadata={"kind": labels[4:]})
    found = index.cluster(count)
    assert agreement(found, labels[4:]) == 1
    assert [member.id for member in found] == index.ids()
    assert found.sizes == [14] * 5 + [10]
    assert [found[id_].cluster for id_ in found.typical] == [*range(6)]
    assert found.to_arrow(["kind"]).column_names == ["id", "cluster", "x", "y", "kind"]

    places = np.array([member[2:] for member in found])
    nearest = cdist(places, places).argsort(1)[:, 1]
    assert [labels[4 + row] for row in nearest] == labels[4:]
    assert (places.min(), places.max()) == pytest.approx((0, 1), abs=1e-6)
    assert index.cluster(count) == found


def test_the_typical_member_is_nearest_the_mean():
    index = index_of(kinds(1, 30)[0])
    vectors = index.vectors()
    assert index.cluster(1).typical == [int((vectors @ vectors.mean(0)).argmax())]


def test_any_count_is_met_even_among_islands():
    shapes, labels = kinds(5, 24, 0.1)
    index = index_of(shapes)
    for count in (1, 2, 4, 5, 17, 119, 120):
        found = index.cluster(count, "fast")
        assert len(found.sizes) == len({member.cluster for member in found}) == count
        if count <= 5:
            assert len({*zip(labels, (member.cluster for member in found), strict=True)}) == 5


def test_copies_stay_together_and_do_not_split_their_kind():
    shapes, labels = kinds(4, 10, 0.3)
    assert agreement(index_of(shapes.repeat(20, 1, 1)).cluster(), labels * 20) == 1
    squares = [[(0, 0), (1, 0), (1, 1), (0, 1)]] * 500
    found = index_of([*shapes, *squares]).cluster()
    assert agreement(found, labels + [9] * 500) == 1


def test_a_large_collection_reports_its_recall(monkeypatch):
    as_if_large(monkeypatch, 0.9)
    shapes, labels = kinds(20, 20, 0.3)
    found = index_of(shapes).cluster(method="fast")
    assert 0.85 < found.recall < 1
    assert agreement(found, labels) > 0.9


def test_filters_and_flags_count():
    shapes, labels = kinds(2, 12, 0.2)
    index = index_of(torch.cat([shapes, shapes * torch.tensor([-1, 1])]))
    assert agreement(index.cluster(), labels * 2) == 1
    assert agreement(index.cluster(4, upright=True), labels + [n + 2 for n in labels]) == 1
    assert agreement(index.cluster(4, mirror=False), labels + [n + 2 for n in labels]) == 1
    assert [member.id for member in index.cluster(where="id>=40")] == [*range(40, 48)]


def test_tiny_collections_and_bad_counts():
    assert ShapeIndex().cluster() == []
    shapes = gpushape.generate(2)
    assert index_of(shapes[[0, 0]]).cluster() == [(0, 0, 0.5, 0.5), (1, 0, 0.5, 0.5)]
    assert index_of(shapes).cluster(2).sizes == [1, 1]
    for count, message in ((0, "at least 1"), (1.5, "whole number"), (3, "of 2 different shapes")):
        with pytest.raises(InputError, match=message):
            index_of(shapes[[0, 1, 1]]).cluster(count)


def test_shapes_of_no_kind_do_not_fall_into_chance_clumps():
    assert len(index_of(gpushape.generate(3000)).cluster(method="fast").sizes) < 30
