import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageFilter
from samples import F, draw, findings, grey, letter, only_shape, overlap, paint, reasons, save

from gpushape import io
from gpushape.io.pictures.decoding import pages

MASK = letter()


def palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def noisy(image, deviation=10):
    values = np.asarray(image)
    noise = np.random.default_rng(0).normal(0, deviation, values.shape)
    return Image.fromarray((values + noise).clip(0, 255).astype(np.uint8))


FORMS = {
    "white-on-black.png": grey(MASK),
    "black-on-white.png": grey(~MASK),
    "zero-one.png": grey(MASK, 1),
    "one-zero.png": grey(~MASK, 1),
    "one-bit.png": Image.fromarray(MASK),
    "one-bit-inverted.tif": Image.fromarray(~MASK),
    "palette.png": palette(MASK, [0, 0, 0, 255, 255, 255]),
    "reversed-palette.png": palette(~MASK, [255, 255, 255, 0, 0, 0]),
    "reversed-palette.gif": palette(~MASK, [255, 255, 255, 0, 0, 0]),
    "sixteen.png": grey(MASK, 65535, dtype=np.uint16),
    "sixteen-256.tif": grey(MASK, 256, dtype=np.uint16),
    "sixteen-dark.png": grey(MASK, 1000, 1100, np.uint16),
    "float.tif": grey(MASK, 0.9, 0.1, np.float32),
    "alpha-only.png": paint(MASK, (0, 0, 0, 255), (0, 0, 0, 0)),
    "grey-alpha.png": paint(MASK, (255, 100), (255, 0)),
    "opaque-alpha.png": paint(MASK, (0, 0, 0, 255), (255, 255, 255, 255)),
    "cmyk.tif": paint(MASK, (0, 0, 0), (255, 255, 255)).convert("CMYK"),
    "yellow-on-white.png": paint(MASK, (255, 255, 0), (255, 255, 255)),
    "equal-brightness.png": paint(MASK, (200, 60, 100), (60, 130, 108)),
    "grey.bmp": grey(MASK),
    "grey.pgm": grey(~MASK),
    "grey.gif": grey(MASK),
    "lossy.webp": grey(MASK),
    "noisy.jpg": noisy(grey(MASK, 40, 220)),
    "noisy-colour.jpg": noisy(paint(MASK, (30, 110, 40), (235, 235, 240))),
    "noisy-cmyk.jpg": noisy(paint(MASK, (20, 20, 20), (240, 240, 240))).convert("CMYK"),
    "gradient.png": grey(MASK, 30, np.linspace(170, 250, 72).round(-1)),
    "gradient-from-black.png": grey(MASK, 250, np.linspace(0, 12, 72)),
    "two-blacks.gif": grey(MASK, 255, 3 * (np.arange(72) > 30)),
    "noisy-on-black.png": noisy(grey(MASK), 5),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_picture_gives_the_same_mask(tmp_path, name):
    assert overlap(only_shape(save(FORMS[name], tmp_path / name)), MASK) > 0.995


@pytest.mark.parametrize("width", [1, 7, 8, 9, 63, 130])
def test_a_png_of_bits_decodes_as_pillow_does(width):
    bits = np.random.default_rng(width).random((21, width)) < 0.5
    Image.fromarray(bits).save(file := BytesIO(), "PNG")
    file.seek(0)
    assert np.array_equal(next(pages("", file))[1], bits)


def test_a_soft_edge_is_cut_halfway(tmp_path):
    soft = grey(MASK).filter(ImageFilter.GaussianBlur(1.2))
    assert overlap(only_shape(save(soft, tmp_path / "soft.png")), MASK) > 0.98


def test_a_transparent_palette_entry_is_background(tmp_path):
    image = palette(MASK, [0, 0, 0, 0, 0, 0])
    assert (only_shape(save(image, tmp_path / "a.png", transparency=0)) == MASK).all()


@pytest.mark.parametrize("page", [(255, 255, 255), (128, 128, 128)])
def test_an_object_of_two_tones_stays_whole(tmp_path, page):
    pixels = np.array(paint(MASK, (0, 0, 0), page))
    pixels[:30][MASK[:30]] = 200
    assert (only_shape(save(Image.fromarray(pixels), tmp_path / "a.png")) == MASK).all()


def tight(outline):
    outline = np.array(outline, float)
    return draw(outline - outline.min(0), tuple(np.ptp(outline, axis=0).astype(int) + 1))


Y, X = np.mgrid[-1:1:61j, -1:1:81j]
TIGHT_CROPS = {
    "disc": X**2 + Y**2 <= 1.001,
    "rounded box": X**8 + Y**8 <= 1.6,
    "cross": (abs(X) < 0.6) | (abs(Y) < 0.6),
    "triangle": tight([(0, 60), (80, 60), (30, 0)]),
    "tee": (Y < -0.3) | (abs(X) < 0.3),
}


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("name", TIGHT_CROPS)
def test_a_tight_crop_is_read_where_the_picture_shows_the_polarity(tmp_path, name, inverted):
    mask = TIGHT_CROPS[name]
    found = findings(save(grey(mask ^ inverted), tmp_path / "a.png"))[0]
    if name == "tee" and inverted:  # as likely two white cells in the corners
        assert "--foreground" in found.reason
    else:
        assert (found.shape == mask).all()


AMBIGUOUS_CROPS = {
    "L": (X < -0.3) | (Y > 0.3),
    "U": (abs(X) > 0.5) | (Y > 0.5),
    "=": abs(Y) > 0.35,
    "i": abs(Y + 0.5)[:, :16] > 0.15,
    "rounded tiles": (abs(X) - 0.57) ** 6 + (abs(Y) - 0.57) ** 6 < 0.45**6,
}


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("name", AMBIGUOUS_CROPS)
def test_a_crop_that_reads_both_ways_names_the_option_that_settles_it(tmp_path, name, inverted):
    mask = AMBIGUOUS_CROPS[name]
    path = save(grey(mask ^ inverted), tmp_path / "a.png")
    assert "--foreground" in reasons(path)["a.png"]
    assert (only_shape(path, foreground="dark" if inverted else "light") == mask).all()


@pytest.mark.parametrize("inverted", [False, True])
def test_an_object_cut_by_the_frame_is_still_the_object(tmp_path, inverted):
    mask = draw(F + np.array([-3, 20]), (140, 120))
    assert (only_shape(save(grey(mask ^ inverted), tmp_path / "a.png")) == mask).all()


def test_masks_and_label_images_are_never_inverted(tmp_path):
    labels = np.where(X < 0, 1, 2).astype(np.uint8)
    labels[20:30, 20:50] = 0
    path = save(Image.fromarray(labels), tmp_path / "a.png")
    assert (only_shape(path, objects="whole") == (labels > 0)).all()
    np.save(tmp_path / "a.npy", ~MASK)
    assert (only_shape(tmp_path / "a.npy") == ~MASK).all()


# What a camera stores for an upright picture, from the EXIF standard's table.
STORED = {
    1: MASK,
    2: MASK[:, ::-1],
    3: MASK[::-1, ::-1],
    4: MASK[::-1],
    5: MASK.T,
    6: np.rot90(MASK),
    7: MASK[::-1, ::-1].T,
    8: np.rot90(MASK, -1),
}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation_is_applied(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(grey(STORED[orientation]), tmp_path / f"a.{suffix}", exif=exif)
    assert overlap(only_shape(path), MASK) > 0.995


def test_each_page_of_a_tiff_is_a_shape(tmp_path):
    pages = [grey(MASK), grey(MASK & False), grey(MASK.T)]
    path = save(pages[0], tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    first, blank, last = findings(path)
    assert (first.id, blank.id, last.id) == ("a.tif#0", "a.tif#1", "a.tif#2")
    assert "blank" in blank.reason
    assert (last.shape == MASK.T).all()


@pytest.mark.parametrize("suffix", ["png", "gif", "jpg", "bmp", "tif", "webp", "pgm"])
def test_bad_files_are_named_and_the_rest_are_read(tmp_path, suffix):
    content = save(grey(MASK), tmp_path / f"good.{suffix}").read_bytes()
    (tmp_path / f"cut.{suffix}").write_bytes(content[: len(content) * 2 // 3])
    (tmp_path / f"empty.{suffix}").touch()
    save(grey(MASK & False), tmp_path / f"black.{suffix}")
    save(grey(MASK | True), tmp_path / f"white.{suffix}")
    batch = io.load(tmp_path)
    why = {skip.id.partition(".")[0]: skip.reason for skip in batch.skipped}
    assert batch.ids == [f"good.{suffix}"]
    assert "damaged" in why["cut"]
    assert "empty" in why["empty"]
    assert "blank" in why["black"] and "blank" in why["white"]


def test_a_scan_of_an_empty_page_gives_no_shape(tmp_path):
    path = save(noisy(grey(MASK, 230, 230), 6), tmp_path / "a.jpg")
    assert "no object stands out" in reasons(path)["a.jpg"]


def test_a_full_picture_is_a_shape_when_the_polarity_is_given(tmp_path):
    assert only_shape(save(grey(MASK | True), tmp_path / "a.png"), foreground="light").all()


def test_nan_pixels_are_named(tmp_path):
    path = save(grey(MASK, np.nan, 0, np.float32), tmp_path / "a.tif")
    assert "NaN" in reasons(path)["a.tif"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    content = bytearray(save(grey(MASK), tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    assert "over the limit of 160,000,000" in reasons(tmp_path)["a.png"]
