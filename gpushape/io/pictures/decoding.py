"""Decodes image files, and turns their faults into reasons."""

import logging
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from gpushape.errors import InputError
from gpushape.io.limits import MAX_PIXELS, check_limit
from gpushape.io.pictures import tiff

# An array [H,W] holds grey values of a type that Pillow may lack. Bools are black and white.
Picture = Image.Image | np.ndarray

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
    image = Image.open(file, formats=_FORMATS)
    check_limit(image.width * image.height, MAX_PIXELS, "pixels")
    if (decoded := _plain_png(image, file)) is None:
        image.load()
        if _MAY_TURN & image.info.keys():  # the look-up is not free
            ImageOps.exif_transpose(image, in_place=True)
    yield None, image if decoded is None else decoded


def _plain_png(image: ImageFile.ImageFile, file: IO[bytes]) -> Picture | None:
    """Bits, or bytes of grey or colour, which kornia_rs decodes several times as fast as Pillow."""
    kind = {"1": "mono", "L": "mono", "RGB": "rgb"}.get(image.mode)
    if not (kind and image.format == "PNG" and image.tile[0].args == image.mode):
        return None
    if image.has_transparency_data or _MAY_TURN & image.info.keys():
        return None
    file.seek(0)
    content = file.read()
    # Only Pillow finds an orientation that follows the pixels, or does without the closing chunk.
    if b"eXIf" in content or b"IEND" not in content[-64:]:
        return None
    import kornia_rs

    decode, (width, height) = kornia_rs.io.decode_image_png_u8, image.size
    if image.mode != "1":
        pixels = decode(content, (height, width), kind)
        decoded = Image.fromarray(pixels[..., 0] if kind == "mono" else pixels)
        decoded.format, decoded.info = image.format, image.info
        return decoded
    if image.info.get("interlace") or content[12:16] != b"IHDR":
        return None
    # PNG filters whole bytes, so rows of bits decode as the rows of a grey picture 1/8 as wide.
    header = b"IHDR" + struct.pack(">IIB4x", packed := -(-width // 8), height, 8)
    content = content[:12] + header + zlib.crc32(header).to_bytes(4) + content[33:]
    return np.unpackbits(decode(content, (height, packed), kind)[..., 0], 1, width).view(np.bool_)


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
