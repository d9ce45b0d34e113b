"""Image files. Each page of a TIFF is a picture of its own."""

from collections.abc import Iterator

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped
from gpushape.io.pictures.decoding import label_values, pages
from gpushape.io.pictures.foreground import separate
from gpushape.io.pictures.objects import split
from gpushape.options import ReadOptions


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    for id, image in pages(entry):
        try:
            labels = options.objects == "labels"
            pixels = label_values(image) if labels else separate(image, options.foreground).mask
            yield from split(id, pixels, options, {})
        except InputError as error:
            yield Skipped(id, str(error))
