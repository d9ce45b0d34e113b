import runpy
from pathlib import Path

import pytest
import torch
from figures import families, polygon

from gpushape import InputError, Model, evaluate, fit, generate, pairwise
from gpushape.methods.fitting import kindred_pairs
from gpushape.methods.labels import sample_classes


def test_the_shipped_model_has_the_training_scripts_recipe():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts" / "train_default_model.py")
    assert Model.default().fusion == script["FUSION"]
    assert Model.default().field_fusion == script["FIELD_FUSION"]
    assert Model.default().embedding.outline.views == script["EMBEDDING_VIEWS"]


def test_fitting_with_labels_helps_on_unseen_shapes(tmp_path, device):
    contours, labels = families(12, 10, strength=1.6)
    contours, seen = contours.to(device), torch.arange(120) % 2 == 0
    fit(contours[seen], labels[seen]).save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    assert model != Model.default()
    assert model.scales != Model.default().scales
    before, after = (
        evaluate(contours[~seen], labels[~seen], "fast", model=m) for m in (None, model)
    )
    assert after.mean_average_precision > before.mean_average_precision
    assert not pairwise(contours[:1], method="apbap", model=tmp_path / "model").any()


def test_fitting_on_two_shapes_keeps_others_apart():
    model = fit([polygon("ell"), polygon("eff"), polygon("eff") * 0])
    contours, labels = families(10, 4)
    assert evaluate(contours, labels, "fast", model=model).recognition > 90


def test_fitting_refuses_too_little():
    with pytest.raises(InputError, match="at least two shapes"):
        fit(generate(1))
    with pytest.raises(InputError, match="two classes"):
        fit(generate(3), "aab")


def test_bad_model_files_are_refused(tmp_path):
    whole = Model.default().to_bytes()
    assert Model.from_bytes(whole) == Model.default()
    for damaged in (b"", b"not a model", whole[:-9], whole.replace(b"AP@1", b"XY@1")):
        with pytest.raises(InputError, match="damaged"):
            Model.from_bytes(damaged)
    with pytest.raises(InputError, match="newer"):
        Model.from_bytes(whole.replace(b'"format": 2', b'"format": 9'))
    with pytest.raises(InputError, match="cannot read"):
        Model.load(tmp_path / "missing")


@pytest.mark.parametrize(("kinds", "size"), [(3, 500), (400, 30), (2000, 2)])
def test_a_sample_keeps_several_shapes_of_each_class_that_it_keeps(kinds, size):
    classes = torch.arange(kinds).repeat(size)
    rows = sample_classes(classes, 300, torch.Generator().manual_seed(0))
    assert len(rows.unique()) == 300
    assert classes[rows].unique(return_counts=True)[1].min() >= min(size, 20)


@pytest.mark.parametrize("size", [2, 3, 7])
def test_without_labels_only_shapes_of_a_kind_are_paired(device, size):
    generator = torch.Generator().manual_seed(size)
    kinds = torch.arange(40).repeat_interleave(size)
    centres, noise = torch.randn(2, len(kinds), 8, generator=generator)
    points = centres[kinds] + 0.05 * noise
    nearest = torch.cdist(points, points).argsort()[:, :20]
    expected = (kinds[:, None] == kinds).triu(1).nonzero()
    assert kindred_pairs(nearest.to(device)).tolist() == expected.tolist()
