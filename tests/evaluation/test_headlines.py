"""The scores that the README quotes, on the public data sets."""

import pytest
import torch

from gpushape import Model, ShapeIndex, evaluate, fit, kernels, lcdp, pairwise
from gpushape.evaluation import protocols
from gpushape.evaluation.metrics import bulls_eye, recognised
from gpushape.io.datasets import ETH80, MPEG7, ShapeFolder, SwedishLeaf

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(scope="module", autouse=True)
def compiled():
    with kernels("always"):
        yield


@pytest.fixture(scope="module")
def mpeg7(data):
    dataset = MPEG7(data / "mpeg7")
    return dataset.contours().to(DEVICE), torch.tensor(dataset.targets, device=DEVICE)


def published(score):
    """Rounding on another device may move a selected scale or a refitted projection."""
    return pytest.approx(score, abs=0.3)


@pytest.mark.parametrize(
    ("method", "alone", "diffused", "recognition"),
    [
        ("apbap", 86.02, 93.27, 98.43),
        ("fast", 92.04, 97.51, 98.93),
        ("idsc", 86.06, 93.49, 98.43),
        ("pmms", 89.59, 98.11, 98.71),
        ("accurate", 94.20, 99.07, 99.21),
    ],
)
def test_bulls_eye(mpeg7, method, alone, diffused, recognition):
    contours, classes = mpeg7
    distances = pairwise(contours, method=method)
    assert bulls_eye(distances, classes).mean().item() == published(alone)
    assert bulls_eye(lcdp(distances), classes).mean().item() == published(diffused)
    others = ~torch.eye(1400, dtype=torch.bool, device=DEVICE)
    assert recognised(distances, classes, others).mean().item() == published(recognition)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_reranking_helps_small_classes_too(mpeg7, size):
    rows = mpeg7[1].argsort(stable=True).view(70, 20)[:, ::4][:, :size].flatten()
    plain, reranked = (
        evaluate(mpeg7[0][rows], mpeg7[1][rows], rerank=rerank) for rerank in (None, "lcdp")
    )
    assert reranked.mean_average_precision > plain.mean_average_precision
    assert reranked.recognition == plain.recognition


def test_five_fold_selection(mpeg7):
    assert protocols.five_fold(*mpeg7).bulls_eye == published(87.26)


def test_refitting_without_labels(mpeg7):
    assert evaluate(*mpeg7, "fast", model=fit(mpeg7[0])).bulls_eye == published(98.83)


def test_refitting_leaves_uneven_classes_alone(mpeg7):
    kept = torch.arange(20, device=DEVICE) < 2 + torch.arange(70, device=DEVICE)[:, None] % 19
    assert fit(mpeg7[0][mpeg7[1].argsort(stable=True).view(70, 20)[kept]]) == Model.default()


def test_refitting_helps_small_classes_too(mpeg7):
    rows = mpeg7[1].argsort(stable=True).view(70, 20)[:, ::4].flatten()
    small = mpeg7[0][rows], mpeg7[1][rows]
    default, fitted = (evaluate(*small, "fast", model=model) for model in (None, fit(small[0])))
    assert fitted.mean_average_precision > default.mean_average_precision


def test_the_shortlist_loses_little(mpeg7):
    contours, classes = mpeg7
    index = ShapeIndex(device=DEVICE)
    index.add(contours)
    found = classes[torch.tensor(index.search(contours, k=40).ids)]
    assert 5 * (found == classes[:, None]).sum(1).double().mean().item() == published(94.22)


def test_swedish_leaf(data):
    dataset = SwedishLeaf(data / "swedish_leaf")
    distances = pairwise(dataset.contours().to(DEVICE))
    assert protocols.first_as_prototypes(distances, dataset.targets) == published(98.00)


def test_eth80_through_an_index(data):
    dataset, index = ETH80(data / "eth80"), ShapeIndex(device=DEVICE)
    contours, objects, classes = dataset.contours(), dataset.objects, dataset.targets
    index.add(contours)
    matches = index.search(contours, k=42).ids  # an object has 41 views
    nearest = [
        next(j for j in row if objects[j] != own) for row, own in zip(matches, objects, strict=True)
    ]
    right = sum(classes[j] == own for j, own in zip(nearest, classes, strict=True))
    assert 100 * right / 3280 == published(90.64)


@pytest.mark.parametrize(
    ("name", "method", "upright", "score"),
    [
        ("icons", "accurate", False, 55.4),
        ("icons", "fast", False, 51.8),
        ("icons", "fast", True, 59.0),
        ("glyphs", "accurate", True, 88.5),
        ("glyphs", "fast", False, 69.7),
    ],
)
def test_holes_and_parts(data, name, method, upright, score):
    dataset = ShapeFolder(data / name)
    found = evaluate(dataset.contours().to(DEVICE), dataset.targets, method, upright=upright)
    assert found.mean_average_precision == published(score)
