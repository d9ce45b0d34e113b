"""PNG files that bypass Pillow's decoder give the pixels that Pillow gives."""

import struct
import zlib
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from gpushape.errors import InputError
from gpushape.io.pictures import decoding, png


def saved(image, **options):
    image.save(file := BytesIO(), "PNG", **options)
    file.seek(0)
    return file


def noise(*shape, top=256, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, top, shape).astype(dtype)


@pytest.mark.parametrize("width", [1, 13, 64])
@pytest.mark.parametrize(
    ("channels", "top", "dtype"),
    [((), 2, bool), ((), 256, "u1"), ((), 65536, "u2"), ((3,), 256, "u1"), ((4,), 256, "u1")],
)
def test_grey_and_colour(width, channels, top, dtype):
    pixels = noise(9, width, *channels, top=top, dtype=dtype)
    found = np.asarray(png.decoded(saved(Image.fromarray(pixels), dpi=(72, 72))))
    assert found.dtype == pixels.dtype
    assert np.array_equal(found, pixels)


@pytest.mark.parametrize("width", [1, 13, 64])
@pytest.mark.parametrize("colours", [2, 3, 16, 200])
def test_palettes_of_every_depth(width, colours):
    image = Image.fromarray(noise(9, width, top=colours))
    image.putpalette(noise(3 * colours).tolist())
    found, expected = png.decoded(saved(image)), Image.open(saved(image))
    assert (found.mode, found.getpalette()) == ("P", expected.getpalette())
    assert np.array_equal(found, expected)


def test_what_bears_on_the_reading_is_left_to_pillow():
    image, text, exif = Image.fromarray(noise(9, 9)), PngImagePlugin.PngInfo(), Image.Exif()
    text.add_text("Software", "Matplotlib version3.9")
    exif[0x0112] = 6
    animated = {"save_all": True, "append_images": [image.rotate(90)]}
    for options in ({"pnginfo": text}, {"exif": exif}, {"transparency": 0}, animated):
        assert png.decoded(saved(image, **options)) is None


def assembled(stream, height, width):
    """A grey file of these filtered rows, whose pixels lie in two chunks."""
    packed, header = zlib.compress(stream), struct.pack(">IIB4x", width, height, 8)
    chunks = b"IHDR" + header, b"IDAT" + packed[:9], b"IDAT" + packed[9:], b"IEND"
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return png.SIGNATURE + b"".join(framed)


@pytest.mark.parametrize("width", [1, 5, 63, 64, 65, 200])
@pytest.mark.parametrize("busy", [0.003, 0.1, 1])
def test_every_filter_on_flat_and_busy_rows(width, busy, backend, monkeypatch):
    monkeypatch.setattr(png, "_FLAT", 0)
    rng = np.random.default_rng(width)
    rows = rng.choice([1, 2, 127, 255], (90, width + 1)) * (rng.random((90, width + 1)) < busy)
    for first in range(5):
        rows[:, 0] = first, *rng.integers(0, 5, 89)
        content = assembled(rows.astype(np.uint8).tobytes(), 90, width)
        assert np.array_equal(png.decoded(BytesIO(content)), Image.open(BytesIO(content)))


@pytest.mark.parametrize("stream", [bytes(100 * 100), b"\5" + bytes(101 * 100 - 1)], ids=len)
def test_missing_rows_and_unknown_filters_are_damage(stream, backend):
    with pytest.raises(InputError, match="damaged"):
        list(decoding.pages("a.png", BytesIO(assembled(stream, 100, 100))))


def test_surplus_rows_are_not_written_anywhere(backend):
    found = png.decoded(BytesIO(assembled(bytes(101 * 900), 100, 100)))
    assert np.array_equal(found, np.zeros((100, 100)))


@pytest.mark.parametrize("pixels", [noise(5, 6), np.pad(noise(2, 2), 60)], ids=["busy", "flat"])
def test_damage_anywhere_gives_a_reason_or_the_same_pixels(pixels, backend):
    content = saved(Image.fromarray(pixels)).getvalue()
    for at in range(len(content) - 20):  # Pillow does without the last checksums
        for damaged in (content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :], content[:at]):
            try:
                [(_, picture)] = decoding.pages("a.png", BytesIO(damaged))
            except InputError:
                continue
            assert np.array_equal(picture, pixels)
