import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from figures import families, polygon, toothed

from gpushape import InputError, Model, evaluate, fit, generate, pairwise
from gpushape.geometry import Shapes
from gpushape.methods import fitting
from gpushape.methods.fitting import kindred
from gpushape.methods.labels import sample_classes
from gpushape.methods.validation import shows_gain


def test_the_shipped_model_has_the_training_scripts_recipe():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts" / "train_default_model.py")
    assert Model.default().aligning == script["ALIGNING"]
    assert Model.default().weights == script["WEIGHTS"]
    assert Model.default().embedding.outline.views == script["EMBEDDING_VIEWS"]


def test_fitting_with_labels_helps_on_unseen_shapes(tmp_path, device):
    contours, labels = families(12, 10, strength=1.6)
    contours, seen = contours.to(device), torch.arange(120) % 2 == 0
    fit(contours[seen], labels[seen]).save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    assert model != Model.default()
    before, after = (
        evaluate(contours[~seen], labels[~seen], "fast", model=m) for m in (None, model)
    )
    assert after.mean_average_precision > before.mean_average_precision
    assert not pairwise(contours[:1], method="apbap", model=tmp_path / "model").any()


def test_labels_teach_accurate_and_apbap_what_tells_the_classes_apart(device):
    generator = torch.Generator().manual_seed(0)
    classes = torch.arange(3, device=device).repeat(40)
    shapes = Shapes.of(toothed([70, 95, 130] * 40, generator).to(device))
    seen, generator = torch.arange(120) < 60, torch.Generator(device).manual_seed(0)
    weights = fitting._weights(shapes[seen], classes[seen], generator)
    angular = fitting._angular(shapes[seen], classes[seen], generator)
    model = replace(
        Model.default(), weights=weights, scales=angular.scales, deviations=angular.deviations
    )
    assert Model.from_bytes(model.to_bytes()) == model
    assert weights.margin.unlike / weights.margin.alike > 2
    unseen = toothed([70, 95, 130] * 20, torch.Generator().manual_seed(1))
    for method in ("accurate", "apbap"):
        before, after = (evaluate(unseen, [0, 1, 2] * 20, method, model=m) for m in (None, model))
        assert after.mean_average_precision > before.mean_average_precision + 3


def test_a_gain_must_stand_out_from_chance():
    def shown(mean, count):
        noise = torch.randn(count, generator=torch.Generator().manual_seed(0))
        gains, calls = (noise - noise.mean() + mean).where(torch.arange(count) > 0, torch.nan), []
        generator = torch.Generator().manual_seed(0)
        return shows_gain(lambda held: calls.append(held) or gains[held], count, generator), calls

    assert not shown(0.1, 60)[0]
    assert not shown(-1, 900)[0]
    verdict, folds = shown(0.35, 60)
    assert verdict
    assert (torch.stack(folds).sum(0) == 1).all()
    verdict, folds = shown(2, 900)
    assert verdict
    assert len(folds) == 1


def test_labels_that_mean_nothing_leave_the_weights_and_scales_alone():
    shapes, classes = Shapes.of(generate(90)), torch.arange(90) % 9
    generator = torch.Generator().manual_seed(0)
    assert fitting._weights(shapes, classes, generator) == Model.default().weights
    assert fitting._angular(shapes, classes, generator).scales == Model.default().scales


def test_two_shapes_are_too_few_to_show_a_gain():
    assert fit([polygon("ell"), polygon("eff"), polygon("eff") * 0]) == Model.default()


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
    distances = (points[:, None] - points).norm(dim=2)
    expected = (kinds[:, None] == kinds).fill_diagonal_(False)
    assert torch.equal(kindred(distances.to(device)).cpu(), expected)
