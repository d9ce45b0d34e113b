"""Decodes image files, and turns their faults into reasons."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.pictures import png, tiff

# An array [H,W] holds grey values of a type that Pillow may lack. Bools are black and white.
Picture = Image.Image | np.ndarray

SUFFIXES = ("png", "jpg", "jpeg", "gif", "tif", "tiff", "bmp", "webp", "pgm", "pbm", "ppm", "pnm")
_FORMATS = ("PNG", "GIF", "JPEG", "BMP", "PPM", "TIFF", "WEBP")
_MAY_TURN = {"exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif"}


def pages(name: str, file: IO[bytes]) -> Iterator[tuple[str, Picture]]:
    """Yields ids and fully decoded, upright pictures."""
    try:
        picture = png.decoded(file)
    except Exception as error:
        raise _fault(error) from None
    if picture is not None:
        yield name, picture
        return
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    found = tiff.planes(file) if start in tiff.MAGIC else _only_picture(file)
    while True:
        with _decoding():
            number, picture = next(found, (None, None))
        if picture is None:
            return
        yield name if number is None else f"{name}#{number}", picture
        if number is None:
            return


def upright_size(file: IO[bytes]) -> tuple[int, int]:
    """A picture's width and height as it is shown, from its header alone."""
    with _decoding():
        image = Image.open(file, formats=_FORMATS)
        sideways = "exif" in image.info and image.getexif().get(0x0112) in (5, 6, 7, 8)
    return (image.height, image.width) if sideways else image.size


def is_jpeg(picture: Picture) -> bool:
    return isinstance(picture, Image.Image) and picture.format in ("JPEG", "MPO")


def _only_picture(file: IO[bytes]) -> Iterator[tuple[int | None, Picture]]:
    image = Image.open(file, formats=_FORMATS)
    check_limit(image.width * image.height, MAX_PIXELS, "pixels")
    image.load()
    if _MAY_TURN & image.info.keys():  # the look-up is not free
        ImageOps.exif_transpose(image, in_place=True)
    yield None, image


@contextmanager
def _decoding() -> Iterator[None]:
    """Decoders meet damage with errors of a dozen types, and odd headers with warnings."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    except Exception as error:
        raise _fault(error) from None


def _fault(error: Exception) -> InputError:
    match error:
        case InputError():
            return error
        case Image.DecompressionBombError():
            return InputError(f"its pixels are over the limit of {MAX_PIXELS:,}")
        case UnidentifiedImageError():
            return InputError(f"it is not a picture in one of {', '.join(_FORMATS)}")
    return InputError(f"the picture is damaged: {error}")


logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its faults become reasons
