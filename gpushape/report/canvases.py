"""The picture that shapes were drawn on. The index keeps neither its size nor its pixels."""

import base64
from collections.abc import Iterator
from contextlib import closing, suppress
from io import BytesIO, TextIOWrapper
from typing import IO, Any, NamedTuple

from gpushape.errors import InputError
from gpushape.io.containers.gzipped import is_gzipped, unpacking
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.names import suffix_of
from gpushape.io.parsing.drawn import Size, size_of
from gpushape.io.parsing.json_stream import Record, json_records
from gpushape.io.pictures import decoding
from gpushape.report.shelves import Place, Shelf

UNKNOWN = size_of(None, None)
_LISTS = ("images", "annotations", "shapes", "features")


class Source(NamedTuple):
    """A picture, or a file of annotations."""

    shelf: Shelf
    place: Place

    @property
    def is_picture(self) -> bool:
        return suffix_of(self.place.name) in decoding.SUFFIXES

    @property
    def is_json(self) -> bool:
        return suffix_of(self.place.name) in ("json", "json.gz")

    def open_picture(self) -> IO[bytes]:
        """Itself, or the one that a LabelMe file embeds."""
        if self.is_picture:
            return self.shelf.open(self.place)
        with closing(self.records()) as records:  # type: ignore[type-var]
            document: Any = next((value for array, value, *_ in records if array is None), {})
        try:
            return BytesIO(base64.b64decode(document["imageData"]))
        except (KeyError, TypeError, ValueError):
            raise InputError("it embeds no picture") from None

    def records(self) -> Iterator[Record]:
        file = self.shelf.open(self.place)
        file = unpacking(file, None) if is_gzipped(self.place.name) else file
        with TextIOWrapper(file, "utf-8-sig") as text:
            yield from json_records(text, _LISTS)


def sizes_in(source: Source) -> dict[str | None, Size]:
    """By `image_id`, or under None if there is one picture. A file may have gone since."""
    sizes: dict[str | None, Size] = {}
    with suppress(*FILE_FAULTS):
        if source.is_picture:
            with source.open_picture() as file:
                return {None: decoding.upright_size(file)}
        for array, value, *_ in source.records() if source.is_json else ():
            match array, value:
                case "images", {"id": id_, "width": width, "height": height}:
                    sizes[str(id_)] = size_of(width, height)
                case None, (
                    {"imageWidth": width, "imageHeight": height}
                    | {"image": {"width": width, "height": height}}
                ):
                    return {None: size_of(width, height)}
                case ("" | "features" | None, _):
                    break
                case "annotations", _ if sizes:
                    break
    return sizes
