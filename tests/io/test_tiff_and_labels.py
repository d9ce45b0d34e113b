"""TIFFs as scientific programs write them, and label images in their several forms."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from samples import findings, grey, in_place, letter, only_shape, paint, reasons, save
from scipy import ndimage

from gpushape import io

MASK = letter()
STACK = np.stack([np.roll(MASK, shift, 1) for shift in range(5)])
LABELS = MASK * np.where(np.arange(72) < 30, 1, 2)


def assert_labels(path, labels, **options):
    items = findings(path, **options)
    assert [item.metadata["label"] for item in items] == np.unique(labels[labels > 0]).tolist()
    assert all((in_place(i, MASK.shape) == (labels == i.metadata["label"])).all() for i in items)


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize(
    "settings", [{}, {"byteorder": ">", "compression": "lzw"}, {"bigtiff": True, "tile": (16, 16)}]
)
def test_labels_of_any_type_keep_their_values(tmp_path, dtype, settings):
    tifffile.imwrite(tmp_path / "a.tif", (LABELS * 150).astype(dtype), **settings)
    assert_labels(tmp_path, LABELS * 150)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("1", "group4"), ("1", "group3"), ("1", "tiff_ccitt"), ("L", "tiff_lzw"), ("P", "packbits")]
    + [(mode, "jpeg") for mode in ("L", "RGB", "YCbCr")]
    + [(mode, "tiff_adobe_deflate") for mode in ("RGB", "RGBA", "LA", "CMYK", "YCbCr")],
)
def test_what_pillow_writes_is_read(tmp_path, mode, compression):
    image = grey(~MASK).convert(mode)
    assert (only_shape(save(image, tmp_path / "a.tif", compression=compression)) == MASK).all()


def test_colours_of_sixteen_bits_and_in_planes(tmp_path):
    colours = np.asarray(paint(MASK, (30, 90, 40), (240, 240, 230))).astype(np.uint16) * 16
    tifffile.imwrite(
        tmp_path / "a.tif", colours.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"
    )
    assert (only_shape(tmp_path) == MASK).all()


def test_white_as_zero_is_shown_as_it_looks_and_labelled_as_it_is_stored(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", MASK, photometric="miniswhite", metadata=None)
    assert (only_shape(tmp_path, foreground="dark") == MASK).all()
    assert_labels(tmp_path, MASK * 1, objects="labels")


@pytest.mark.parametrize(
    ("stack", "settings"),
    [
        (STACK, {}),
        (STACK.astype("u1") * 255, {"imagej": True, "truncate": True, "byteorder": ">"}),
        (STACK.astype("u2"), {"truncate": True}),
        (STACK[:3].astype("u1"), {"photometric": "rgb", "planarconfig": "separate"}),
        (STACK.astype("u1"), {"photometric": "minisblack", "planarconfig": "separate"}),
    ],
)
def test_each_plane_of_a_stack_is_a_mask(tmp_path, stack, settings):
    tifffile.imwrite(tmp_path / "a.tif", stack, **settings)
    items = findings(tmp_path)
    assert [item.id for item in items] == [f"a.tif#{n}" for n in range(len(stack))]
    assert (np.stack([item.shape for item in items]) == (stack > 0)).all()


def test_thumbnails_and_masks_of_valid_data_are_passed_over(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(MASK.astype("u1"))
        file.write(MASK | True, photometric="mask", subfiletype=4)
        file.write(MASK[::2, ::2].astype("u1"), subfiletype=1)
    assert io.load(tmp_path).ids == ["a.tif"]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_colour_tiffs_are_turned_upright_as_pillow_turns_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = paint(MASK, (200, 0, 0), (255, 255, 255))
    paths = [save(image, tmp_path / name, exif=exif) for name in ("a.tif", "a.png")]
    assert np.array_equal(*map(only_shape, paths))


def test_a_huge_tiff_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", shape=(13_000, 13_000), dtype="u1")
    assert "over the limit" in reasons(tmp_path)["a.tif"]


def test_flat_colours_on_black_are_labels(tmp_path):
    colours = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), (224, 224, 192)], np.uint8)
    rim = ndimage.binary_dilation(MASK, iterations=2) & ~MASK
    path = save(Image.fromarray(colours[LABELS + 3 * rim]), tmp_path / "a.png")
    assert [fields["label"] for fields in io.load(path).metadata] == [0x008000, 0x800000]


def test_labels_may_count_from_a_background_of_one(tmp_path):
    save(Image.fromarray((LABELS + 1).astype("u1")), tmp_path / "a.png")
    assert_labels(tmp_path, (LABELS + 1) * MASK)


def test_whole_floats_are_labels(tmp_path):
    np.save(tmp_path / "a.npy", LABELS * 1.0)
    assert_labels(tmp_path, LABELS)


@pytest.mark.parametrize("values", [(2, 3, 1), (0, 128, 255)])
@pytest.mark.parametrize("width", [2, 8])
def test_a_trimap_is_one_object_with_its_edge(tmp_path, values, width):
    edged = ndimage.binary_dilation(MASK, iterations=width)
    path = save(Image.fromarray(np.array(values, "u1")[edged * 1 + MASK]), tmp_path / "a.png")
    assert (only_shape(path) == edged).all()


@pytest.mark.parametrize("count", [2, 3, 4, 5, 9])
@pytest.mark.parametrize("tones", [(False, True), (0, 255), (0.001, 0.99)])
def test_masks_may_be_stacked_along_the_last_axis(tmp_path, count, tones):
    masks = np.zeros((count, 200, 260), bool)
    for n, mask in enumerate(masks):
        mask[n // 3 * 50 :][:88, n % 3 * 80 :][:, :72] = MASK
    np.save(tmp_path / "a.npy", np.where(masks, tones[1], tones[0]).transpose(1, 2, 0))
    assert np.array_equal([item.shape for item in findings(tmp_path)], masks)


def test_a_long_stack_of_narrow_masks_is_not_mistaken_for_that(tmp_path):
    np.save(tmp_path / "same.npy", np.repeat(MASK[None], 100, 0))
    np.save(tmp_path / "varied.npy", [np.roll(MASK, n * 7, 1) for n in range(100)])
    y, x = np.indices((96, 48))
    np.save(
        tmp_path / "tall.npy", [np.hypot(x - 24, (y - 48) / 3) < 14 + n / 99 for n in range(100)]
    )
    assert len(io.load(tmp_path)) == 300


def test_instances_numbered_as_in_cityscapes(tmp_path):
    labels = np.ones((80, 100), np.uint16)
    labels[10:30, 10:50], labels[30:60, 20:40] = 26000, 26001
    Image.fromarray(labels).save(tmp_path / "a.png")
    batch = io.load(tmp_path / "a.png")
    assert (batch.ids, batch.contours.area.tolist()) == (["a.png#26000", "a.png#26001"], [800, 600])
