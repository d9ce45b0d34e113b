"""Pictures whose values are data, so that no object has to be found in them."""

from typing import IO

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.pictures.decoding import pages


def colours_of(file: IO[bytes]) -> np.ndarray:
    """A PNG file's pixels, as uint8 [H,W,3]."""
    _, picture = next(pages("", file))
    if isinstance(picture, np.ndarray) and picture.dtype == np.bool_:
        picture = Image.fromarray(picture)
    elif not isinstance(picture, Image.Image) or picture.format != "PNG":
        raise InputError("it is not a PNG file")
    return np.asarray(picture.convert("RGBA"))[..., :3]
