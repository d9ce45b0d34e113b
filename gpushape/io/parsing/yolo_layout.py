"""Where a YOLO data set keeps its pictures, its labels and the names of its classes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from gpushape.errors import InputError
from gpushape.io.containers.container import Member
from gpushape.io.entries import Entry
from gpushape.io.faults import FILE_FAULTS
from gpushape.io.pictures.decoding import SUFFIXES

# A class, then four or more numbers that begin like shares.
_LABEL = re.compile(r"\s*\d{1,9}(\.0*)?([ \t]+-?([01](\.\d*)?|\.\d+|\d(\.\d*)?e-\d+)(?!\S)){4}")
_FOLDER = re.compile(r".*[/\\]|")
_LEVELS = 3  # the description lies above labels/train/ or train/labels/ at most
_SAMPLE = 100  # text files that are tried in a folder
_MAX_DESCRIPTION_BYTES = 1 << 20


class Description(NamedTuple):
    names: dict[int, str]
    has_keypoints: bool | None = None  # if it is known


def holds_labels(entry: Entry, location: str | None = None) -> bool:
    with entry.open(location) as file:
        start = file.read(4096).decode("utf-8-sig", errors="replace")
    return any(map(_LABEL.match, start.splitlines()[:8]))


def is_annotated(picture: Entry) -> bool:
    """Whether it belongs to a data set in the same source. Without labels, it is a background."""
    if picture.is_source:
        return False
    stem = picture.location.rpartition(".")[0]
    if picture.has_neighbour(beside := f"{stem}.txt"):
        if holds_labels(picture, beside):
            return True
        if not picture.neighbour(beside).size and _is_labelled(*_place(picture, _folder(stem))):
            return True
    if "images/" not in picture.name.removeprefix(picture.prefix):
        return False
    labels = _swap(stem, "images", "labels") + ".txt"
    if picture.has_neighbour(labels) and holds_labels(picture, labels):
        return True
    return _is_labelled(*_place(picture, _folder(labels)))


def picture_of(labels: Entry) -> str:
    stem = labels.location.rpartition(".")[0]
    for place in (stem, _swap(stem, "labels", "images")):
        for suffix in (*SUFFIXES, *map(str.upper, SUFFIXES)):
            if labels.has_neighbour(f"{place}.{suffix}"):
                return f"{place}.{suffix}"
    raise InputError(
        "YOLO labels need their picture for its proportions; "
        "put it beside them, or in images/ beside labels/"
    )


def description_of(labels: Entry) -> Description:
    """From the nearest YAML file that names classes, or else `classes.txt`."""
    for location in description_files(labels):
        version = labels.neighbour(location).stamp
        if found := _description(_anchor(labels), location, version):
            return found
    return Description({})


def description_files(labels: Entry) -> Iterator[str]:
    folder = _folder(labels.location)
    for _ in range(_LEVELS):
        yield from _descriptions_in(*_place(labels, folder))
        if not re.search(
            r"(^|[/\\])labels[/\\]([^/\\]+[/\\])?$|(train|val(id)?|test)[/\\]$", folder
        ):
            return
        folder = _folder(folder[:-1])


@lru_cache(maxsize=16)
def _description(anchor: Entry, location: str, version: str) -> Description | None:
    import yaml

    with suppress(*FILE_FAULTS, yaml.YAMLError, ValueError, RecursionError):
        text = anchor.neighbour(location).text(_MAX_DESCRIPTION_BYTES)
        if location.endswith(".txt"):
            return Description(dict(enumerate(map(str.strip, text.splitlines()))))
        # As text, so that a class called "no" or "01" keeps its name.
        document: Any = yaml.load(text, yaml.BaseLoader)
        names = document.get("names") if isinstance(document, dict) else None
        if isinstance(names, list | dict):
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            named = {int(number): name for number, name in pairs if isinstance(name, str)}
            return Description(named, "kpt_shape" in document)
    return None


@lru_cache(maxsize=16)
def _descriptions_in(anchor: Entry, folder: str, version: int) -> list[str]:
    others = sorted(at for at in _files(anchor, folder) if at.endswith((".yaml", ".yml")))
    # The usual names count as clutter, which an archive does not list.
    choices = dict.fromkeys([f"{folder}data.yaml", *others, f"{folder}classes.txt"])
    return [*filter(anchor.has_neighbour, choices)]


@lru_cache(maxsize=16)
def _is_labelled(anchor: Entry, folder: str, version: int) -> bool:
    texts = (at for at in _files(anchor, folder) if at.endswith(".txt"))
    filled = (at for at in texts if anchor.neighbour(at).size)
    return any(holds_labels(anchor, at) for at in islice(filled, _SAMPLE))


def _files(anchor: Entry, folder: str) -> Iterator[str]:
    if anchor.member is not None:
        members = (m.location for m in anchor.container.members() if isinstance(m, Member))
        yield from (location for location in members if _folder(location) == folder)
        return
    with suppress(OSError), os.scandir(folder) as listing:
        yield from (child.path for child in listing if child.is_file())


def _place(entry: Entry, folder: str) -> tuple[Entry, str, int]:
    """What a folder's listing is remembered by: its container, its location and its last change."""
    try:
        version = os.stat(entry.path if entry.member else folder).st_ctime_ns  # noqa: PTH116
    except OSError:
        version = 0
    return _anchor(entry), folder, version


def _anchor(entry: Entry) -> Entry:
    """An entry that stands for all those of its archive, or for all that lie in folders."""
    if entry.member is None:
        return Entry("", "", "", 0)
    return Entry("", entry.path, "", 0, member="/", copy=entry.copy)


def _folder(location: str) -> str:
    return _FOLDER.match(location)[0]  # type: ignore[index]


def _swap(location: str, old: str, new: str) -> str:
    """Renames the last folder called `old`."""
    return re.sub(rf"^(.*[/\\]|){old}(?=[/\\])", rf"\g<1>{new}", location)
