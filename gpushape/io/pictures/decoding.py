"""Decodes image files, and turns their faults into reasons."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit

SUFFIXES = ("png", "jpg", "jpeg", "gif", "tif", "tiff", "bmp", "webp", "pgm", "pbm", "ppm", "pnm")
_FORMATS = ("PNG", "GIF", "JPEG", "BMP", "PPM", "TIFF", "WEBP")
_SUBFILE_TYPE = 254  # a TIFF tag, whose lowest bit marks a thumbnail


def pages(name: str, file: IO[bytes]) -> Iterator[tuple[str, Image.Image]]:
    """Yields ids and fully decoded, upright pictures."""
    with _decoding():
        image = Image.open(file, formats=_FORMATS)
        numbers = _page_numbers(image)
    for number in numbers:
        with _decoding():
            image.seek(number)
            check_limit(image.width * image.height, MAX_PIXELS, "pixels")
            image.load()
            if image.format != "GIF":  # which has no EXIF; the look-up is not free
                ImageOps.exif_transpose(image, in_place=True)
        yield name if len(numbers) == 1 else f"{name}#{number}", image


def upright_size(file: IO[bytes]) -> tuple[int, int]:
    """A picture's width and height as it is shown, from its header alone."""
    with _decoding():
        image = Image.open(file, formats=_FORMATS)
        sideways = "exif" in image.info and image.getexif().get(0x0112) in (5, 6, 7, 8)
    return (image.height, image.width) if sideways else image.size


def _page_numbers(image: Image.Image) -> list[int]:
    numbers = [0]
    if image.format == "TIFF":
        for number in range(1, image.n_frames):  # type: ignore[attr-defined]
            image.seek(number)
            if not image.getexif().get(_SUBFILE_TYPE, 0) & 1:
                numbers.append(number)
    return numbers


def label_values(image: Image.Image) -> np.ndarray:
    """The stored values [H,W], a colour counting as 0xRRGGBB."""
    if image.format == "JPEG":
        raise InputError("JPEG blurs values, so it cannot hold labels; use --objects each")
    if image.mode == "1":
        return np.asarray(image.convert("L")) // 255
    if len(image.getbands()) == 1:
        return np.asarray(image)
    colours = np.asarray(image.convert("RGBA")).view(">u4")[..., 0]
    return np.where(colours & 0xFF, colours >> 8, 0)


@contextmanager
def _decoding() -> Iterator[None]:
    """Pillow meets damage with errors of a dozen types, and odd headers with warnings."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"its pixels are over the limit of {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise InputError(f"it is not a picture in one of {', '.join(_FORMATS)}") from None
    except Exception as error:
        raise InputError(f"the picture is damaged: {error}") from None
