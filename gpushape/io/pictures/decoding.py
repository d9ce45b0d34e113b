"""Decodes image files, and turns their faults into reasons."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.pictures import tiff

Picture = Image.Image | np.ndarray  # or grey values [H,W], of types that Pillow may lack

SUFFIXES = ("png", "jpg", "jpeg", "gif", "tif", "tiff", "bmp", "webp", "pgm", "pbm", "ppm", "pnm")
_FORMATS = ("PNG", "GIF", "JPEG", "BMP", "PPM", "TIFF", "WEBP")
_MAY_TURN = {"exif", "xmp", "XML:com.adobe.xmp", "Raw profile type exif"}


def pages(name: str, file: IO[bytes]) -> Iterator[tuple[str, Picture]]:
    """Yields ids and fully decoded, upright pictures."""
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
    opened = Image.open(file, formats=_FORMATS)
    check_limit(opened.width * opened.height, MAX_PIXELS, "pixels")
    image = _plain_png(opened, file) or opened
    image.load()
    if _MAY_TURN & image.info.keys():  # the look-up is not free
        ImageOps.exif_transpose(image, in_place=True)
    yield None, image


def _plain_png(image: ImageFile.ImageFile, file: IO[bytes]) -> Image.Image | None:
    """Eight bits of grey or colour, which kornia_rs decodes several times as fast as Pillow."""
    kind = {"L": "mono", "RGB": "rgb"}.get(image.mode)
    if not (kind and image.format == "PNG" and image.tile[0].args == image.mode):
        return None
    file.seek(0)
    content = file.read()
    # Only Pillow finds an orientation that follows the pixels, or does without the closing chunk.
    if image.has_transparency_data or b"eXIf" in content or b"IEND" not in content[-64:]:
        return None
    import kornia_rs

    pixels = kornia_rs.io.decode_image_png_u8(content, image.size[::-1], kind)
    decoded = Image.fromarray(pixels[..., 0] if kind == "mono" else pixels)
    decoded.format, decoded.info = image.format, image.info
    return decoded


@contextmanager
def _decoding() -> Iterator[None]:
    """Decoders meet damage with errors of a dozen types, and odd headers with warnings."""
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


logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its faults become reasons
