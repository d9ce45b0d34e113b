"""Image files. Each page of a TIFF is a picture of its own."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import NO_PIXELS, Item, Skipped
from gpushape.io.pictures.decoding import Picture, is_jpeg, pages
from gpushape.io.pictures.drawings import BARE, HATCHED, MARKED, filled_in, may_be_hatched
from gpushape.io.pictures.foreground import separate
from gpushape.io.pictures.labels import label_values, page_value
from gpushape.io.pictures.objects import split
from gpushape.io.pictures.plain import plain_mask
from gpushape.options import ReadOptions

_WHITES = (0xFF, 0xFFFF, 0xFFFFFF)  # pages that need no mention


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    with entry.open() as file:
        yield from file_items(entry.name, file, options, {})


def file_items(
    name: str, file: IO[bytes], options: ReadOptions, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    for id, picture in pages(name, file):
        yield from picture_items(id, picture, options, dict(metadata))


def picture_items(
    id: str, picture: Picture, options: ReadOptions, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    try:
        if runs := plain_mask(picture, options):
            yield Item(id, NO_PIXELS, metadata, whole=options.objects != "largest", runs=runs)
        elif options.objects == "labels":
            yield from _label_items(id, label_values(picture), options, metadata)
        else:
            pixels, scan = _pixels(picture, options)
            yield from split(id, pixels, options, metadata, scan)
    except InputError as error:
        yield Skipped(id, str(error))


def _label_items(
    id: str, values: np.ndarray, options: ReadOptions, metadata: dict[str, Any]
) -> Iterator[Item | Skipped]:
    page = None if options.ignore == 0 else page_value(values)
    if page not in (None, options.ignore, *_WHITES):
        yield Skipped(f"{id}#{page}", "taken for the background; --ignore 0 keeps it")
    yield from split(id, values if page is None else values * (values != page), options, metadata)


def _pixels(picture: Picture, options: ReadOptions) -> tuple[np.ndarray, bool]:
    """Its labels, or else its bool mask, and whether it is a photo or a scan."""
    found, each = separate(picture, options), options.objects == "each"
    if found.labels is not None and options.objects == "auto" and not is_jpeg(picture):
        return found.labels, False
    scan = found.photo or (each and is_jpeg(picture))  # even in two tones, a JPEG mostly is one
    in_ink = found.polarity == "dark on light" and options.objects != "whole"
    if in_ink and (each or may_be_hatched(found.mask)):
        filled = filled_in(found.mask, HATCHED if not each else BARE if scan else MARKED)
        return (found.mask, scan) if filled is None else (filled, True)
    return found.mask, scan
