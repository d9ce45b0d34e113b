"""The scores that the README quotes, on the public data sets."""

import pytest
import torch

from gpushape import ShapeIndex, evaluate, fit, kernels, lcdp, pairwise
from gpushape.evaluation import protocols
from gpushape.evaluation.metrics import bulls_eye, recognised
from gpushape.io.datasets import ETH80, MPEG7, SwedishLeaf

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(scope="module", autouse=True)
def compiled():
    with kernels("always"):
        yield


@pytest.fixture(scope="module")
def mpeg7(data):
    dataset = MPEG7(data / "mpeg7")
    return dataset.contours().to(DEVICE), torch.tensor(dataset.targets, device=DEVICE)


@pytest.mark.parametrize(
    ("method", "alone", "diffused"),
    [
        ("apbap", 85.5, 92),
        ("fast", 90.4, 95),
        ("idsc", 85.4, 92.4),
        ("pmms", 89.5, 98),
        ("accurate", 93.8, 98.56),
    ],
)
def test_bulls_eye(mpeg7, method, alone, diffused):
    contours, classes = mpeg7
    distances = pairwise(contours, method=method)
    assert bulls_eye(distances, classes).mean() >= alone
    assert bulls_eye(lcdp(distances), classes).mean() >= diffused
    others = ~torch.eye(1400, dtype=torch.bool, device=DEVICE)
    assert recognised(distances, classes, others).mean() >= (99 if method == "accurate" else 98)


def test_five_fold_selection(mpeg7):
    assert protocols.five_fold(*mpeg7).bulls_eye > 87.04


def test_refitting_without_labels(mpeg7):
    assert evaluate(*mpeg7, "fast", model=fit(mpeg7[0])).bulls_eye >= 92


def test_the_shortlist_loses_little(mpeg7):
    contours, classes = mpeg7
    index = ShapeIndex(device=DEVICE)
    index.add(contours)
    found = classes[torch.tensor(index.search(contours, k=40).ids)]
    assert 5 * (found == classes[:, None]).sum(1).double().mean() >= 93.3


def test_swedish_leaf(data):
    dataset = SwedishLeaf(data / "swedish_leaf")
    distances = pairwise(dataset.contours().to(DEVICE))
    assert protocols.first_as_prototypes(distances, dataset.targets) >= 97


def test_eth80_through_an_index(data):
    dataset, index = ETH80(data / "eth80"), ShapeIndex(device=DEVICE)
    contours, objects, classes = dataset.contours(), dataset.objects, dataset.targets
    index.add(contours)
    matches = index.search(contours, k=42).ids  # an object has 41 views
    nearest = [
        next(j for j in row if objects[j] != own) for row, own in zip(matches, objects, strict=True)
    ]
    assert sum(classes[j] == own for j, own in zip(nearest, classes, strict=True)) >= 0.895 * 3280
