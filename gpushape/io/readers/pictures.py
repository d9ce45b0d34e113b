"""Image files. Each page of a TIFF is a picture of its own."""

from collections.abc import Iterator
from typing import IO, Any, cast

import numpy as np
from PIL import Image

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped
from gpushape.io.pictures.decoding import label_values, pages
from gpushape.io.pictures.foreground import separate
from gpushape.io.pictures.objects import split
from gpushape.options import ReadOptions


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    with entry.open() as file:
        yield from file_items(entry.name, file, options, {})


def file_items(
    name: str, file: IO[bytes], options: ReadOptions, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    for id, image in pages(name, file):
        yield from picture_items(id, image, options, dict(metadata))


def picture_items(
    id: str, image: Image.Image, options: ReadOptions, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    try:
        pixels, photo = pixels_of(image, options)
        yield from split(id, pixels, options, metadata, photo)
    except InputError as error:
        yield Skipped(id, str(error))


def pixels_of(image: Image.Image, options: ReadOptions) -> tuple[np.ndarray, bool]:
    """Its labels, or else its bool mask, and whether it is a photo."""
    if options.objects == "labels":
        return label_values(image), False
    found = separate(image, options.foreground)
    if image.format == "JPEG":  # it holds no labels, and even in two tones it is mostly a scan
        return found.mask, found.photo or options.objects == "each"
    labelled = found.labels is not None and options.objects == "auto"
    return cast(np.ndarray, found.labels) if labelled else found.mask, found.photo
