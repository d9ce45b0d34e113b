"""Where data sets keep the photo that belongs to an annotation or a mask.

A page embeds what is found, and may be passed on. So a name in an annotation is never followed as
a path: it is looked up in the few folders where photos usually lie.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from gpushape.index.storage.records import FileRecord
from gpushape.io.containers import ARCHIVES
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.names import suffix_of
from gpushape.io.parsing.drawn import Size
from gpushape.io.pictures.decoding import SUFFIXES
from gpushape.report.canvases import UNKNOWN, Source, sizes_in
from gpushape.report.shelves import ArchiveShelf, FolderShelf, Place, Shelf

_PHOTO_FOLDERS = ("images", "image", "Images", "imgs", "img", "JPEGImages", "photos", "data")
_MARKS = r"(masks?|labels?|annotations?|anns?|segmentation\w*|segs?|gt|trimaps?|outlines)"
_MARKS_FOLDER = re.compile(rf"(?<![a-z]){_MARKS}(?![a-z])", re.IGNORECASE)
_MARKS_ENDING = re.compile(rf"(_cp)?[-_. ]{_MARKS}$", re.IGNORECASE)
_SPLIT = re.compile(r"(train|val|valid|validation|test)\d*", re.IGNORECASE)
_PAIRED_BY_NAME = (*SUFFIXES, "txt", "npy")  # others need not be in a photo's pixels
_MOST_FOLDERS = 8  # of a name's path that are tried


class Found(NamedTuple):
    photo: Source
    size: Size  # of the picture that the shape was drawn on
    is_own: bool = False  # the shape was traced in it, so it may be a mere mask


class Finder:
    """Looks in each shape's own data set or, if one is given, in `folder` alone."""

    def __init__(self, folder: Path | None) -> None:
        self._given: Shelf | None = FolderShelf(folder) if folder else None
        self._folder_shelf, self._archive_shelf = cache(FolderShelf), cache(ArchiveShelf)
        self._sizes = cache(sizes_in)

    def find(self, file: FileRecord | None, fields: Mapping[str, Any]) -> Iterator[Found]:
        """What may be a shape's photo, the likeliest first."""
        names, own = _names(fields), None
        with suppress(*FILE_FAULTS):  # such as an archive that has gone
            own = file and self._home(file)
        if self._given:
            shelf, places = self._given, _among(self._given, names or _namesakes(file))
        elif own:
            shelf = own.shelf
            places = _named(*own, names) if names and not own.is_picture else _paired(*own)
            if own.is_json and "shape_type" in fields:  # LabelMe
                places = chain([own.place], places)
        else:
            return
        for photo in (Source(shelf, place) for place in places):
            size = self._size(own, fields) if own else UNKNOWN
            yield Found(photo, size, photo == own and photo.is_picture)

    def _size(self, own: Source, fields: Mapping[str, Any]) -> Size:
        if not (own.is_picture or own.is_json):  # YOLO's labels are shares of a picture's size
            own = own._replace(place=next(_paired(*own), own.place))
        sizes = self._sizes(own)
        return sizes.get(str(fields.get("image_id"))) or sizes.get(None, UNKNOWN)

    def _home(self, file: FileRecord) -> Source:
        """The file, as a place in its data set."""
        path = Path(file.path)
        if suffix_of(path.name) in ARCHIVES:
            inside = Place(file.place.split(f"{path.name}/", 1)[-1])
            return Source(self._archive_shelf(file.path), inside)
        marks = (folder for folder in path.parents[:2] if _MARKS_FOLDER.search(folder.name))
        root = next(marks, path).parent
        return Source(self._folder_shelf(root), Place(*path.relative_to(root).parts))


def _names(fields: Mapping[str, Any]) -> list[Place]:
    """What an annotation calls its photo. A path from elsewhere counts by its ends alone."""
    match fields:
        case {"image": str(name)} | {"file_name": str(name)}:
            parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
            tails = [parts[start:] for start in range(len(parts))][-_MOST_FOLDERS:]
            foreign = ".." in parts or re.match(r"[/\\]|\w+:", name)
            return [Place(*tail) for tail in tails[: None if foreign else 1] if ".." not in tail]
        case {"image_id": int(number)}:
            return [Place(f"{number:012}.jpg")]  # as in COCO
    return []


def _namesakes(file: FileRecord | None) -> list[Place]:
    if file is None or suffix_of(file.place) not in _PAIRED_BY_NAME:
        return []
    own = Place(file.place)
    folders = (Place(*own.parts[start:-1]) for start in range(len(own.parts)))
    return [folder / f"{stem}.jpg" for folder in folders for stem in _stems(own)]


def _stems(own: Place) -> list[str]:
    return [_MARKS_ENDING.sub("", own.stem), own.stem]


def _among(shelf: Shelf, places: list[Place]) -> Iterator[Place]:
    """Those that exist. A data set may have been converted, so another suffix will do."""
    for place in places:
        yield from sorted(shelf.pictures(place.parent, place.stem), key=place.__ne__)


def _named(shelf: Shelf, own: Place, names: list[Place]) -> Iterator[Place]:
    """As for COCO: `annotations/instances_val2017.json` names a photo in `val2017/`."""
    words = re.findall(r"[^\W_]+", own.stem)
    splits = [*filter(_SPLIT.fullmatch, words)]
    folders = [*splits, *(f"{f}/{word}" for f in _PHOTO_FOLDERS for word in (*words[-2:], ""))]
    roots = [own.parent, *(f.parent for f in own.parents[:2] if _MARKS_FOLDER.search(f.name))]
    for name in names:
        first = name.parts[0]
        usual = first in _PHOTO_FOLDERS or _SPLIT.fullmatch(first)
        places = [own.parent / name] * (len(name.parts) == 1)
        places += [root / name for root in roots if usual]
        yield from _among(shelf, places + [r / f / name for r in roots for f in folders])


def _paired(shelf: Shelf, own: Place) -> Iterator[Place]:
    """As for YOLO and masks: `labels/train/7.txt` or `7_mask.png` has a photo called `7`."""
    if suffix_of(own.name) not in _PAIRED_BY_NAME:
        return
    folders = [own.parent]
    for marks in own.parents[:2]:
        if _MARKS_FOLDER.search(marks.name):
            twins = _MARKS_FOLDER.sub("images", marks.name), _MARKS_ENDING.sub("", marks.name)
            inner = own.parent.relative_to(marks)
            folders += [marks.parent / name / inner for name in (*twins, *_PHOTO_FOLDERS)]
    places = _among(shelf, [folder / f"{stem}.jpg" for folder in folders for stem in _stems(own)])
    yield from (place for place in places if place != own)
    yield from [own] * (suffix_of(own.name) in SUFFIXES)  # a scan is its own photo
