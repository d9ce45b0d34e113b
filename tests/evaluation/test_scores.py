import itertools

import numpy as np
import pytest
import torch
from figures import families

from gpushape import InputError, evaluate, generate, pairwise
from gpushape.descriptors.angular import GRID
from gpushape.evaluation import protocols
from gpushape.evaluation.metrics import bulls_eye, expected_hits, hits_within, precisions


@pytest.fixture(scope="module")
def noisy():
    """Distances without ties, and classes of unequal sizes."""
    generator = torch.Generator().manual_seed(0)
    classes = torch.randint(0, 5, (60,), generator=generator)
    points = classes[:, None] + torch.randn(60, 3, generator=generator)
    return (points[:, None] - points).norm(dim=2), classes


def test_ties_count_as_the_mean_over_all_their_orders(device):
    distances, relevant = np.array([2.0, 1, 1, 1, 2, 0]), np.array([1, 0, 1, 0, 0, 1], bool)
    orders = [np.lexsort((luck, distances)) for luck in itertools.permutations(range(6))]
    expected = np.mean([relevant[order].cumsum() for order in orders], 0)
    rows = [torch.from_numpy(x).to(device).repeat(6, 1) for x in (distances, relevant)]
    np.testing.assert_allclose(expected_hits(*rows)[0].cpu(), expected)
    np.testing.assert_allclose(hits_within(*rows, torch.arange(1, 7).to(device)).cpu(), expected)


def test_identical_shapes_score_as_chance_in_any_order():
    for labels in ("aaaabbbbccccdddd", "abcdabcdabcdabcd"):
        scores = evaluate(generate(1).repeat(16, 1, 1), labels, "fast")
        assert (scores.bulls_eye, scores.recognition) == pytest.approx((50, 20))


def test_scores_equal_plain_loops(noisy):
    distances, classes = noisy
    for query, (eye, precision) in enumerate(
        zip(bulls_eye(*noisy), precisions(*noisy), strict=True)
    ):
        ranked = (classes[distances[query].argsort()] == classes[query]).tolist()
        assert eye == pytest.approx(100 * sum(ranked[: 2 * sum(ranked)]) / sum(ranked))
        ranks = [rank for rank, hit in enumerate(ranked[1:], 1) if hit]
        at_hits = [found / rank for found, rank in enumerate(ranks, 1)]
        assert precision[[0, -1]].tolist() == pytest.approx([np.mean(at_hits), at_hits[-1]])


def nearest_is_right(distances, classes, query, allowed):
    return classes[min(allowed, key=distances[query].__getitem__)] == classes[query]


def test_first_as_prototypes(noisy):
    known = [i for i in range(60) if (noisy[1][:i] == noisy[1][i]).sum() < 4]
    right = [nearest_is_right(*noisy, i, known) for i in range(60) if i not in known]
    assert protocols.first_as_prototypes(*noisy, 4) == pytest.approx(100 * np.mean(right))


def test_leave_one_object_out(noisy):
    objects = [f"object {i // 7}" for i in range(60)]
    others = [[j for j in range(60) if objects[j] != own] for own in objects]
    right = [nearest_is_right(*noisy, i, others[i]) for i in range(60)]
    assert protocols.leave_one_object_out(*noisy, objects) == pytest.approx(100 * np.mean(right))


def test_natural_silhouettes_protocols(noisy):
    alone = [nearest_is_right(*noisy, i, {*range(60)} - {i}) for i in range(60)]
    mean, deviation = protocols.random_splits(*noisy, tested=12)
    assert mean == pytest.approx(100 * np.mean(alone), abs=6)
    assert 5 < deviation < 25
    recall, precision = protocols.top_curve(*noisy)
    assert len(recall) == 15
    assert (recall.diff() >= 0).all()
    assert precision[0] == pytest.approx(100 * np.mean(alone))


def test_five_folds_select_without_their_own_queries(device):
    contours, labels = families(8, 10, strength=1.5)
    result = protocols.five_fold(contours.to(device), labels, GRID)
    assert 60 < result.bulls_eye <= 100
    folds = protocols.Folds(contours.to(device), labels, GRID)
    assert folds.fold[:10].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    folds.search.matrices[:, folds.fold == 0] = folds.search.matrices[:, :, folds.fold == 0] = 0
    assert folds.run().methods[0] == result.methods[0]


def test_evaluate_reports_each_class(device):
    contours, labels = families(5, 6, strength=2)
    scores = evaluate(contours.to(device), [f"kind {label}" for label in labels], "fast")
    eye = bulls_eye(pairwise(contours, method="fast"), labels).view(5, 6)
    assert [kind.score for kind in scores.classes] == pytest.approx(eye.mean(1).tolist())
    assert all(kind.confused_with != kind.label for kind in scores.classes)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("aab", "4 shapes but 3 labels"),
        (["a", "a", None, "b"], "shape 2 has no label"),
        ("aaab", "two classes of two or more"),
        ("aaaa", "two classes"),
    ],
)
def test_bad_labels_name_the_cause(labels, message):
    with pytest.raises(InputError, match=message):
        evaluate(generate(4), labels)


def test_too_few_shapes_for_five_folds():
    with pytest.raises(InputError, match="five-fold selection needs 5 or more"):
        protocols.five_fold(generate(8), "aaaabbbb")


def test_a_class_of_one_is_left_out_with_a_warning():
    contours, labels = families(4, 3, strength=2)
    with pytest.warns(UserWarning, match="only one shape: 'lone'"):
        found = evaluate(contours[[5, *range(12)]], ["lone", *labels.tolist()], "fast")
    expected = evaluate(contours, labels, "fast")
    assert (found.shapes, found.bulls_eye) == (12, expected.bulls_eye)
    assert [c.example - 1 for c in found.classes] == [c.example for c in expected.classes]
