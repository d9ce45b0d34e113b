"""Pictures whose values are data, so that no object has to be found in them."""

from typing import IO

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.pictures.decoding import pages
from gpushape.io.pictures.png import SIGNATURE


def colours_of(file: IO[bytes]) -> np.ndarray:
    """A PNG file's pixels, as uint8 [H,W,3]."""
    if file.read(len(SIGNATURE)) != SIGNATURE:
        raise InputError("it is not a PNG file")
    file.seek(0)
    _, picture = next(pages("", file))
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    return np.asarray(image.convert("RGBA"))[..., :3]
