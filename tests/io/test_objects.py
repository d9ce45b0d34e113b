import numpy as np
import pytest
import torch
from PIL import Image
from samples import bounds, findings, grey, in_place, reasons, save

from gpushape import io
from gpushape.geometry import trace


def scene():
    labels = np.zeros((60, 90), np.int64)
    labels[0:20, 5:25] = 1  # at the frame
    labels[25:55, 30:70] = 2
    labels[35:45, 40:50] = 0  # a hole
    labels[40:59, 75:89] = 3  # one pixel short of the frame
    return labels


def test_the_largest_object_is_read_and_the_others_are_counted(tmp_path):
    contours = io.load(save(grey(scene() > 0), tmp_path / "a.png")).contours
    assert contours.parts.tolist() == [3]
    assert bounds(contours) == pytest.approx([30, 25, 69, 54], abs=0.6)


def test_each_object_keeps_its_place_in_the_picture_and_dust_is_dropped(tmp_path):
    mask = scene() > 0
    mask[5, 80] = True
    batch = io.load(save(grey(~mask), tmp_path / "a.png"), io.ReadOptions(objects="each"))
    alone = trace([scene() == label for label in (1, 2, 3)])
    assert batch.ids == ["a.png#1", "a.png#2", "a.png#3"]
    assert batch.contours.touches_border.tolist() == [True, False, False]
    assert batch.contours.holes.tolist() == [0, 1, 0]
    assert torch.equal(batch.contours.area, alone.area)
    assert torch.allclose(batch.contours.points, alone.points.double(), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "dtype", "values"),
    [
        ("a.png", np.uint8, [1, 2, 3]),
        ("a.png", np.uint8, [85, 170, 255]),
        ("a.png", np.uint16, [1, 256, 257]),
        ("a.tif", np.uint16, [255, 256, 257]),
        ("a.tif", np.int32, [7, 70_000, 2_000_000_000]),
        ("a.tif", np.float32, [1, 2, 300]),
    ],
)
def test_each_label_is_an_item(tmp_path, name, dtype, values):
    labels = np.array([0, *values], dtype)[scene()]
    items = findings(save(Image.fromarray(labels), tmp_path / name), objects="labels")
    assert [item.id for item in items] == [f"{name}#{value}" for value in values]
    for item, value in zip(items, values, strict=True):
        assert item.metadata == {"label": value}
        assert (in_place(item, labels.shape) == (labels == value)).all()


def test_colours_are_labels(tmp_path):
    colours = np.array([(0, 0, 0), (0, 0, 9), (0, 9, 0), (255, 0, 0)], np.uint8)
    items = findings(save(Image.fromarray(colours[scene()]), tmp_path / "a.png"), objects="labels")
    assert [item.metadata["label"] for item in items] == [0x000009, 0x000900, 0xFF0000]


def test_the_ignore_value_is_no_object(tmp_path):
    path = save(Image.fromarray(np.array([0, 1, 2, 255], np.uint8)[scene()]), tmp_path / "a.png")

    def labels(**options):
        batch = io.load(path, io.ReadOptions(objects="labels", **options))
        return [record["label"] for record in batch.metadata]

    assert labels() == [1, 2]
    assert "--ignore" in reasons(path, objects="labels")["a.png#255"]
    assert labels(ignore=0) == [1, 2, 255]
    assert labels(ignore=2) == [1, 255]


def test_low_labels_are_not_thresholded_away(tmp_path):
    labels = np.array([0, 900, 1, 1000], np.uint16)[scene()]
    (item,) = findings(save(Image.fromarray(labels), tmp_path / "a.png"), objects="whole")
    assert (item.shape == (labels > 0)).all()


@pytest.mark.parametrize("seed", range(5))
def test_random_label_images_are_cut_exactly(tmp_path, seed):
    labels = np.random.default_rng(seed).integers(-1, 30, (9, 7)).repeat(3, 0).repeat(2, 1)
    np.save(tmp_path / "a.npy", labels)
    items = findings(tmp_path, objects="labels")
    assert [item.metadata["label"] for item in items] == np.unique(labels[labels > 0]).tolist()
    for item in items:
        assert (in_place(item, labels.shape) == (labels == item.metadata["label"])).all()


def test_a_jpeg_is_no_label_image(tmp_path):
    path = save(grey(scene() > 0), tmp_path / "a.jpg")
    assert "--objects each" in reasons(path, objects="labels")["a.jpg"]
