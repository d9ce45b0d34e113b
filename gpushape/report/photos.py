"""The part of its photo that lies around a shape, as a small JPEG for a page."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.index.storage.records import FileRecord
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.parsing.drawn import Size
from gpushape.io.pictures import decoding
from gpushape.outputs import PathLike
from gpushape.report.canvases import UNKNOWN
from gpushape.report.layouts import Finder, Found
from gpushape.report.svg import Drawn, View, box_of

Photos = PathLike | bool  # their folder; or True to look in each shape's data set, False for none

# These keep a page under about 10 MB, and its writing to seconds. Later shapes go without.
_MOST_CROPS, _MOST_PIXELS = 1000, 1_000_000_000
_CROP_PIXELS = 192
_MOST_TRIES = 3  # pictures that may be a shape's photo
_FILLED, _LEAST_CONTEXT = 0.8, 32  # the shape's share of a crop's side, and that side in pixels
_OVERHANG = 2  # pixels: a shape that juts out farther was not drawn on this photo


class Crop(NamedTuple):
    view: View
    box: tuple[float, ...]  # left, top, width and height in the view box
    uri: str


class Subject(NamedTuple):
    shape: Drawn
    file: FileRecord | None
    fields: Mapping[str, Any]


def crops_of(subjects: Sequence[Subject], photos: Photos) -> dict[int, Crop]:
    """For the place of each subject whose photo was found. A photo is decoded once."""
    crops: dict[int, Crop] = {}
    pixels = 0
    for candidates, places in _by_photo(subjects, photos).items():
        for found in candidates:
            with suppress(*FILE_FAULTS):
                photo = _decoded(found)
                pixels += photo.width * photo.height
                shapes = {place: subjects[place].shape for place in places}
                crops |= dict(_cut(photo, _drawn_size(photo, found.size), shapes))
                break
        if pixels > _MOST_PIXELS:
            break
    return crops


def _by_photo(subjects: Sequence[Subject], photos: Photos) -> dict[tuple[Found, ...], list[int]]:
    if photos is False:
        return {}
    folder = None if photos is True else Path(photos).expanduser()
    if folder and not folder.is_dir():
        raise InputError(f"{photos}: no such folder of photos")
    finder, shown = Finder(folder), defaultdict(list)
    for place, (_, file, fields) in enumerate(subjects[:_MOST_CROPS]):
        found = (f for f in finder.find(file, fields) if not (f.is_own and "label" in fields))
        shown[tuple(islice(found, _MOST_TRIES))].append(place)
    return shown


def _decoded(found: Found) -> Image.Image:
    with found.photo.open_picture() as file:
        name, picture = next(decoding.pages("", file))
    if name:
        raise InputError("it is a stack")
    if isinstance(picture, np.ndarray) and picture.dtype == np.uint8:
        picture = Image.fromarray(picture)
    if found.is_own:
        plain = isinstance(picture, np.ndarray) or picture.getcolors() is not None
        if plain and not decoding.is_jpeg(picture):
            raise InputError("it is a mask, which shows no more than its shape")
    return _in_bytes(picture)


def _drawn_size(photo: Image.Image, stated: Size) -> np.ndarray:
    """The photo's sides in its shapes' pixels. It may have been resized, but not cut or turned."""
    width, height = photo.size if stated == UNKNOWN else stated
    if abs(photo.width * height - photo.height * width) > max(*photo.size, width, height):
        raise InputError("it has not the proportions of the picture that was annotated")
    return np.array([width, height])


def _in_bytes(picture: decoding.Picture) -> Image.Image:
    """A microscope's tones fill little of their range, so deep pictures are stretched."""
    if isinstance(picture, np.ndarray) or picture.mode.startswith(("I", "F")):
        tones = np.nan_to_num(np.asarray(picture, np.float32))
        low, high = np.percentile(tones[::4, ::4], (0.1, 99.9))
        tones = ((tones - low) * (255 / (high - low or 1))).clip(0, 255)
        return Image.fromarray(tones.astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return picture if picture.mode in ("L", "RGB") else picture.convert("RGB")


def _cut(
    photo: Image.Image, size: np.ndarray, shapes: Mapping[int, Drawn]
) -> Iterator[tuple[int, Crop]]:
    for place, shape in shapes.items():
        low, high = box_of(shape)
        if (low < -_OVERHANG).any() or (high > size + _OVERHANG).any():
            continue
        view = View.around(shape, _FILLED, _LEAST_CONTEXT)
        # Pillow counts from a pixel's corner, and shapes from its centre.
        ends = (view.corner + 0.5 + np.array([[0], [view.side]])).clip(0, size)
        zoom = min(_CROP_PIXELS / view.side, 2 * photo.width / size[0])
        pixels = np.ceil((ends[1] - ends[0]) * zoom).astype(int).clip(1).tolist()
        crop = photo.resize(pixels, box=(ends / size * photo.size).ravel().tolist(), reducing_gap=2)
        crop.info = {}  # or a comment of the camera's would travel with it
        crop.save(jpeg := BytesIO(), "JPEG", quality=70)
        start, stop = view.placed(ends - 0.5)
        box = tuple(np.round([*start, *(stop - start)], 1).tolist())
        uri = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        yield place, Crop(view, box, uri)
