import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpushape
from gpushape.report import search_page
from gpushape.report.cards import stored_cards

BOX = [40, 20, 100, 20, 100, 60, 40, 60]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content) if isinstance(content, str) else content.save(path)
    return path


def photo(size=(160, 120)):
    """A red box on noisy green."""
    pixels = np.random.default_rng(0).integers(0, 30, (size[1], size[0], 3), np.uint8)
    pixels[..., 1] += 150
    pixels[20:60, 40:100] = 250, 0, 0
    return Image.fromarray(pixels)


def mask():
    return Image.fromarray(np.asarray(photo())[..., 0] > 128)


def coco(name):
    images = [{"id": 7, "file_name": name, "width": 160, "height": 120}]
    annotation = {"id": 1, "image_id": 7, "segmentation": [BOX]}
    return json.dumps({"images": images, "annotations": [annotation]})


def labelme(embedded=None):
    shape = {"label": "box", "shape_type": "polygon", "points": np.reshape(BOX, (4, 2)).tolist()}
    picture = {"imagePath": "7.png", "imageData": embedded, "imageWidth": 160, "imageHeight": 120}
    return json.dumps({"shapes": [shape], **picture})


def crop_of(source, photos=True):
    with gpushape.ShapeIndex() as index:
        index.add_files(source, workers=0)
        return stored_cards(index, index.ids(), photos)[index.ids()[0]].crop


def pixels_of(crop):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(crop.uri.partition(",")[2]))))


@pytest.mark.parametrize(
    ("annotations", "name", "picture"),
    [
        ("set/a.json", "7.jpg", "set/7.jpg"),
        ("set/a.json", "7.jpg", "set/images/7.png"),
        ("set/a.json", "JPEGImages/7.jpg", "set/JPEGImages/7.jpg"),
        ("set/a.json", "day 1/7.jpg", "set/images/day 1/7.jpg"),
        ("set/annotations/instances_val2017.json", "7.jpg", "set/val2017/7.jpg"),
        ("set/annotations/instances_default.json", "7.jpg", "set/images/default/7.jpg"),
        ("set/labels/a.json", "..\\images\\7.jpg", "set/images/7.jpg"),
        ("set/a.json", "C:\\Users\\x\\7.jpg", "set/7.jpg"),
    ],
)
def test_an_annotation_finds_its_photo(annotations, name, picture):
    write(picture, photo())
    assert crop_of(write(annotations, coco(name)))


@pytest.mark.parametrize(
    ("shape", "picture"),
    [
        ("set/masks/7.png", "set/images/7.jpg"),
        ("set/masks/val/7.png", "set/images/val/7.png"),
        ("set/train_masks/7_mask.gif", "set/train/7.jpg"),
        ("set/SegmentationObject/7.png", "set/JPEGImages/7.jpg"),
        ("set/7_cp_masks.png", "set/7.tif"),
        ("set/labels/train/7.txt", "set/images/train/7.jpg"),
    ],
)
def test_a_mask_finds_its_photo(shape, picture):
    write(picture, photo())
    line = " ".join(map(str, [0, *np.divide(BOX, [160, 120] * 4)]))
    assert crop_of(write(shape, line if shape.endswith("txt") else mask()))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_holds_its_own_photos(kind):
    write("set/annotations/a.json", coco("7.jpg"))
    write("set/images/7.jpg", photo())
    archive = shutil.make_archive("all/packed", kind, "set")
    assert crop_of(archive) and crop_of("all")


@pytest.mark.parametrize("scale", [0.5, 1, 3])
@pytest.mark.parametrize("kind", ["coco", "labelme", "yolo", "mask"])
def test_the_shape_lies_exactly_on_its_object_in_a_photo_of_any_size(kind, scale):
    write("set/images/7.png", photo())
    write("other/7.png", photo().resize((int(160 * scale), int(120 * scale)), Image.NEAREST))
    source = {
        "coco": ("set/a.json", coco("7.png")),
        "labelme": ("set/7.json", labelme()),
        "yolo": ("set/labels/7.txt", " ".join(map(str, [0, *np.divide(BOX, [160, 120] * 4)]))),
        "mask": ("set/masks/7.png", mask()),
    }[kind]
    crop = crop_of(write(*source), "other")
    red = pixels_of(crop)[..., 0] > 128
    (top, left), (bottom, right) = np.argwhere(red).min(0), np.argwhere(red).max(0) + 1
    seen = np.array([[left, top], [right, bottom]]) / red.shape[::-1] * crop.box[2:] + crop.box[:2]
    drawn = crop.view.placed(np.array([[40, 20], [100, 60]]) - 0.5)
    assert np.abs(seen - drawn).max() < 2.5 / min(scale, 1)  # of 400


@pytest.mark.parametrize(
    "name", ["../private/7.jpg", "{}/private/7.jpg", "images/../../private/7.jpg", "own/7.jpg"]
)
def test_a_name_does_not_lead_elsewhere(tmp_path, name):
    for folder in ("private", "set/own", "set/images"):
        write(f"{folder}/{'8' if folder == 'set/images' else '7'}.jpg", photo())
    assert crop_of(write("set/a.json", coco(name.format(tmp_path)))) is None


@pytest.mark.parametrize(("link", "target"), [("7.jpg", "private/7.jpg"), ("images", "private")])
def test_a_link_does_not_lead_elsewhere(tmp_path, link, target):
    write("private/7.jpg", photo())
    write("set/a.json", coco("7.jpg"))
    Path("set", link).symlink_to(tmp_path / target)
    assert crop_of("set/a.json") is None
    assert crop_of("set/a.json", "private")


def test_only_a_picture_that_fits_is_shown():
    write("set/a.json", coco("7.jpg"))
    write("set/7.jpg", "a password")
    assert crop_of("set/a.json") is None
    for size in (80, 120), (160, 160):
        write("set/7.jpg", photo(size))
        assert crop_of("set/a.json") is None and crop_of("set/a.json", "set") is None
    write("set/images/8.jpg", photo((320, 120)))
    assert crop_of(write("set/masks/8.png", mask())) is None


def test_a_folder_of_photos_may_have_the_classes_of_the_masks():
    write("set/masks/oak/7.png", mask())
    write("other/oak/7.jpg", photo())
    assert crop_of("set", "other")


def test_labelme_shows_the_picture_that_it_embeds():
    photo().save(png := io.BytesIO(), "PNG")
    assert crop_of(write("set/7.json", labelme(base64.b64encode(png.getvalue()).decode())))
    assert crop_of(shutil.make_archive("packed", "zip", "set"))
    for damaged in (None, 7, "é", "AAAA"):
        assert crop_of(write("set/7.json", labelme(damaged))) is None
    write("set/7.png", photo())
    assert crop_of("set/7.json")


def test_a_folder_of_photos_serves_a_data_set_that_has_moved():
    write("set/a.json", coco("7.jpg"))
    write("set/7.jpg", photo())
    for source in "set/a.json", shutil.make_archive("set/packed", "zip", "set", "a.json"):
        with gpushape.ShapeIndex() as index:
            index.add_files(source, workers=0)
            Path("set").rename("moved")
            [id_] = index.ids()
            assert stored_cards(index, [id_], True)[id_].crop is None
            assert stored_cards(index, [id_], "moved")[id_].crop
            Path("moved").rename("set")


def test_a_scan_is_its_own_photo_and_a_mask_is_not():
    assert crop_of(write("a.jpg", photo()))
    assert crop_of(write("b.png", mask())) is None


def test_a_deep_picture_is_stretched():
    write("images/7.tif", Image.fromarray(np.asarray(mask()).astype(np.uint16) * 900 + 100))
    assert np.ptp(pixels_of(crop_of(write("masks/7.png", mask())))) > 240


def test_a_page_embeds_pixels_alone_and_only_when_wanted():
    write("set/a.json", coco("7.jpg"))
    photo().save("set/7.jpg", comment="at home")
    with gpushape.ShapeIndex() as index:
        index.add("set/a.json")
        asked = index, index.search(ids=index.ids()), index.rings(index.ids())
        [jpeg] = re.findall(r"base64,([^\"]+)", search_page(*asked))
        assert b"at home" not in base64.b64decode(jpeg)
        assert "base64" not in search_page(*asked, photos=False)
