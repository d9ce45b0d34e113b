import numpy as np
import pytest
import torch
from collection_support import kinds
from scipy.spatial.distance import cdist

import gpushape
from gpushape import InputError, ShapeIndex
from gpushape.io.scenes import picture_numbers
from gpushape.methods import polling
from gpushape.methods.classifier import FOLDS, folds_of
from gpushape.methods.polling import Examples, Traits


def labelled(shapes, labels, device="cpu", **fields):
    index = ShapeIndex(device=device)
    index.add(shapes, metadata={"label": labels, **fields})
    return index


@pytest.mark.parametrize("few", [512, 0])
def test_new_shapes_are_named_and_strangers_are_novel(device, monkeypatch, few):
    monkeypatch.setattr(polling, "FEW", few)
    index = labelled(*kinds(5, 12, 0.4), device)
    queries, truth = kinds(5, 3, 0.3, seed=1)
    with torch.inference_mode(), torch.autocast(torch.device(device).type):
        found = index.classify(queries)
    assert [row.label for row in found] == truth
    assert [row.nearest // 12 for row in found] == truth
    assert min(row.confidence for row in found) > 0.8
    assert not any(row.novel for row in found)
    assert found.examples == index.search(queries, 5).ids
    assert found.labels == "label"

    angle = torch.linspace(0, 2 * torch.pi, 400)
    [star] = index.classify(torch.view_as_real(torch.polar(1 + 0.7 * (17 * angle).cos(), angle)))
    assert star.novel
    assert star.confidence < 0.5


def test_a_crowded_class_does_not_make_rare_ones_novel():
    (crowd, _), (rare, labels) = kinds(6, 600, 0.05), kinds(6, 4, 0.3)
    index = labelled(torch.cat([crowd[:600], rare[4:]]), [0] * 600 + labels[4:])
    found = index.classify(kinds(6, 8, 0.3, seed=1)[0][8:], method="fast")
    assert np.mean([row.novel for row in found]) < 0.3


def test_kriging_is_kernel_ridge_regression():
    rng = np.random.default_rng(0)
    codes, classes = rng.integers(-40, 40, (60, 128), np.int8), rng.integers(0, 4, 50)
    traits = Traits(torch.tensor(codes), torch.zeros(60, 80, dtype=torch.int8), torch.zeros(60))
    examples = Examples(traits[:50], torch.tensor(classes), None)
    poll = examples.poll(traits[50:], torch.arange(50).repeat(10, 1), lambda rows: rows + 1.0)
    kernel = np.exp(-2 * cdist(codes, codes[:50]) / (320 * 2**0.5))
    expected = kernel[50:] @ np.linalg.solve(kernel[:50] + 0.01 * np.eye(50), np.eye(4)[classes])
    assert poll.scores[..., 0].numpy() == pytest.approx(
        np.take_along_axis(expected, poll.classes.numpy(), 1), abs=1e-4
    )


@pytest.mark.parametrize("noise", [0.3, 1.0])
def test_confidence_follows_the_noise_in_the_labels(noise):
    shapes, labels = kinds(4, 150, 0.4)
    rng = np.random.default_rng(0)
    noisy = np.where(rng.random(600) < noise, rng.integers(0, 4, 600), labels)
    found = labelled(shapes[::2], noisy[::2].tolist()).classify(shapes[1::2], method="fast")
    accuracy = np.mean([row.label for row in found] == noisy[1::2])
    assert np.mean([row.confidence for row in found]) == pytest.approx(accuracy, abs=0.07)


def test_groups_keep_relatives_from_inflating_the_confidence():
    shapes, plants = kinds(40, 4, 0.1)
    labels, strangers = [plant % 2 for plant in plants], gpushape.generate(40, 99)
    index = labelled(shapes, labels, plant=plants)
    assert np.mean([row.novel for row in index.classify(strangers, method="fast")]) > 0.9
    found = index.classify(strangers, method="fast", group_by="plant")
    assert np.mean([row.novel for row in found]) < 0.1
    assert np.mean([row.confidence for row in found]) == pytest.approx(0.5, abs=0.12)

    assert gpushape.evaluate(shapes, labels, "fast").accuracy > 99
    assert gpushape.evaluate(shapes, labels, "fast", group_by=plants).accuracy < 70


def annotated(shapes, labels, pictures):
    """As COCO's results."""
    outlines = (shapes * 100 + 200).flatten(1).tolist()
    return [
        {"id": n, "segmentation": [outline], "category_id": label, "image_id": picture}
        for n, (outline, label, picture) in enumerate(zip(outlines, labels, pictures, strict=True))
    ]


def test_the_shapes_of_a_picture_are_held_out_together(device):
    shapes, pictures = kinds(40, 4, 0.1)
    labels, strangers = [picture % 2 for picture in pictures], gpushape.generate(40, 99)
    index = ShapeIndex(device=device)
    index.add(annotations := annotated(shapes, labels, pictures))
    found = index.classify(strangers, method="fast")
    assert (found.grouped_by, found.calibrated_on) == ("picture", 160)
    assert found == index.classify(strangers, method="fast", group_by="image_id")
    assert np.mean([row.confidence for row in found]) == pytest.approx(0.5, abs=0.12)
    found = index.classify(strangers, method="fast", group_by="none")
    assert found.grouped_by == "none"
    assert np.mean([row.novel for row in found]) > 0.9

    for how, name in ((None, "picture"), ("image_id", "image_id"), ("none", "none")):
        scores = gpushape.evaluate(annotations, labels, "fast", group_by=how)
        assert (scores.grouped_by, scores.accuracy > 70) == (name, how == "none")


def test_rare_classes_in_pictures_foretell_unseen_ones():
    shapes, labels = kinds(63, 2, 0.2)
    common, common_labels = kinds(3, 20, 0.2)
    shapes, labels = torch.cat([common, shapes[6:]]), common_labels + labels[6:]
    index = ShapeIndex()
    index.add(annotated(shapes, labels, [n % 20 for n in range(60)] + [n // 6 for n in range(120)]))
    found = index.classify(gpushape.generate(50, 99), method="fast")
    assert found.calibrated_on == 180
    assert np.mean([row.confidence for row in found]) < 0.1


@pytest.mark.parametrize(
    ("pictures", "grouped_by"),
    [
        ("aaaaaa aaaaaa aaaaaa aaaaaa", "none"),  # one map
        ("aaaaab aaaaab aaaaab aaaaab", "none"),  # nearly so
        ("aaaaaa bbbbbb cccccc dddddd", "none"),  # a file for each class
        ("aaaaaa aaaaaa bbbbbb bbbbbb", "none"),  # a file for each two
        ("abcdef ghijkl mnopqr stuvwx", "none"),
        ("aabbcc aabbcc aabbcc aabbcc", "picture"),
        ("aaabbb cccddd eeeeee ffffff", "picture"),  # two classes have one sheet only
    ],
)
def test_pictures_are_held_out_only_if_that_leaves_enough(pictures, grouped_by):
    shapes, labels = kinds(4, 6, 0.2)
    annotations = annotated(shapes, labels, pictures.replace(" ", ""))
    scores, index = gpushape.evaluate(annotations, labels, "fast"), ShapeIndex()
    assert (scores.grouped_by, scores.accuracy) == (grouped_by, 100)
    index.add(annotations)
    assert index.classify(shapes[0], method="fast").grouped_by == grouped_by


@pytest.mark.parametrize(
    ("ids", "fields", "pictures"),
    [
        ("a.json#1 a.json#2 b.json#1", {"image_id": 1}, [0, 0, 1]),
        ("a.txt#0 a.txt#1 b.txt#0", {"category_id": 1}, [0, 0, 1]),
        ("a.geojson#0 a.geojson#1 b.shp#0", {}, [0, 0, 1]),
        ("a.JPG#1 a.JPG#2 b.jpg", {}, [0, 0, -1]),
        ("a.tif#0#1 a.tif#0#2 a.tif#1#1", {}, [0, 0, 1]),
        ("a.tif#1 0#1 a.npz#1", {"label": 1}, [0, 1, -1]),
        ("a.tif#0 a.tif#1 plot#3/a.npy#0 plot#3/b.png", {}, [-1] * 4),
    ],
)
def test_pictures_are_known_from_ids_and_fields(ids, fields, pictures):
    assert picture_numbers((id_, fields) for id_ in ids.split()).tolist() == pictures


def test_copies_do_not_vouch_for_each_other_unless_they_are_all_of_a_class():
    copies = gpushape.generate(40).repeat(3, 1, 1)
    assert gpushape.evaluate(copies, [0, 1] * 60, "fast").accuracy < 75
    assert gpushape.evaluate(copies, [*range(40)] * 3, "fast").accuracy == 100
    assert gpushape.evaluate(copies[[0] * 8], [0, 1] * 4, "fast").accuracy <= 50


def test_groups_that_are_the_classes_are_noticed():
    shapes, labels = kinds(3, 4, 0.2)
    with pytest.raises(InputError, match="each class lies in one group"):
        gpushape.evaluate(shapes, labels, "fast", group_by=labels)
    assert labelled(shapes, labels).classify(shapes[0], group_by="label").calibrated_on == 0


def test_every_kind_of_missing_label_is_none():
    pandas = pytest.importorskip("pandas")
    shapes, labels = kinds(2, 4, 0.2)
    given = dict(enumerate([0, 0, None, "", np.nan, pandas.NA, 1, 1]))
    found = labelled(shapes, labels).classify(labels=given)
    assert [row[:2] for row in found] == [(2, 0), (3, 0), (4, 1), (5, 1)]


def test_folds_keep_groups_whole_and_classes_even():
    groups = torch.arange(300) // 3 * 7
    folds = folds_of(classes := torch.arange(300) // 60, groups)
    assert (folds.view(-1, 3) == folds[::3, None]).all()
    assert (classes * FOLDS + folds).bincount().tolist() == [6] * 50


def test_stored_shapes_are_named_without_their_own_label():
    shapes, labels = kinds(3, 8, 0.3)
    given = [None if n % 8 == 1 else "abc"[label] for n, label in enumerate(labels)]
    given[0] = "c"
    index = labelled(shapes, given)
    assert [row[:2] for row in index.classify()] == [(1, "a"), (9, "b"), (17, "c")]
    found = index.classify(ids=[0, 9])
    assert [row[:2] for row in found] == [(0, "a"), (9, "b")]
    assert found.to_arrow(["query.label", "nearest.label"]).to_pylist()[0] | {"confidence": 1} == {
        **found[0]._replace(confidence=1)._asdict(),
        "query.label": "c",
        "nearest.label": "a",
    }


def test_labels_are_read_again_when_they_change(tmp_path):
    shapes, labels = kinds(2, 4, 0.2)
    index, file = labelled(shapes, labels), tmp_path / "labels.csv"
    by_id = {0: "left", 4: "right"}
    assert index.classify(shapes[1], by_id)[0].label == "left"
    by_id[0] = np.int64(7)
    assert index.classify(shapes[1], by_id)[0].label == 7
    for name in ("oak", "elm"):
        file.write_text(f"id,label\n0,{name}\n4,ash\n")
        assert index.classify(shapes[1], file)[0].label == name
    assert index.classify(shapes[1])[0].label == 0
    index.replace(shapes[:4], range(4), {"label": 5})
    assert index.classify(shapes[1])[0].label == 5


def test_empty_queries_are_skipped_and_bad_labels_name_the_cause():
    masks = gpushape.rasterize(gpushape.generate(4) * 30 + 32, (64, 64))
    index = labelled(masks, [*"aabb"])
    found = index.classify(torch.stack([masks[0] & False, masks[3]]))
    assert ([row[:2] for row in found], [skip.id for skip in found.skipped]) == ([(1, "b")], [0])
    assert index.classify() == index.classify(masks[:1] & False) == []
    assert index.classify().to_arrow().num_rows == 0
    for settings, message in (
        ({"labels": "kind"}, "no file or metadata field"),
        ({"labels": "label", "where": "id<2"}, "needs two classes, but all are 'a'"),
        ({"where": "id>9"}, "no shape to take labels from"),
        ({"labels": {8: "a"}}, "has no id 8"),
        ({"labels": np.arange(4)}, "dict.zip"),
        ({"ids": [0]}, "either queries or ids"),
    ):
        with pytest.raises(InputError, match=message):
            index.classify(masks, **settings)
