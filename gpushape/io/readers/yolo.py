"""YOLO segmentation labels: a class and a polygon a line, in shares of the picture's size."""

import re
from collections.abc import Iterator

from gpushape.errors import InputError
from gpushape.io.entries import Entry
from gpushape.io.items import Item, Skipped, as_outline, attempt, reaches_frame
from gpushape.io.pictures import decoding
from gpushape.options import ReadOptions

# A class, then four or more numbers that begin like shares.
_LABEL = re.compile(r"\s*\d{1,9}(\.0*)?([ \t]+-?([01](\.\d*)?|\.\d+|\d(\.\d*)?e-\d+)(?!\S)){4}")


def holds_labels(entry: Entry, location: str | None = None) -> bool:
    with entry.open(location) as file:
        start = file.read(4096).decode("utf-8-sig", errors="replace")
    return any(map(_LABEL.match, start.splitlines()[:8]))


def is_annotated(picture: Entry) -> bool:
    """Whether YOLO labels for this picture lie in the same source."""
    if picture.is_source:
        return False
    stem = picture.location.rpartition(".")[0]
    inside = "images/" in picture.name.removeprefix(picture.prefix)
    stems = [stem, _swap(stem, "images", "labels")] if inside else [stem]
    locations = (f"{stem}.txt" for stem in stems)
    return any(picture.has_neighbour(at) and holds_labels(picture, at) for at in locations)


def pass_over(picture: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    yield Skipped(picture.name, "a photo whose shapes are read from its YOLO labels instead")


def read(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    with entry.open(_picture_of(entry)) as file:
        try:
            size = decoding.upright_size(file)
        except InputError as error:
            raise InputError(f"YOLO labels whose picture gives no size: {error}") from None
    lines = (line for line in entry.text().splitlines() if line.strip()[:1] not in ("", "#"))
    for number, line in enumerate(lines):
        yield from attempt(_polygon, f"{entry.name}#{number}", line.split(), size)


def _polygon(id: str, words: list[str], size: tuple[int, int]) -> Iterator[Item]:
    if not re.fullmatch(r"\d{1,9}(\.0*)?", words[0]):
        raise InputError(f"the line starts with {words[0][:40]!r}, not with a class number")
    if len(words) in (5, 6):
        raise InputError("it is a bounding box, not a polygon")
    # Saved predictions end in a confidence, which leaves one number over.
    shares = as_outline(words[1 : len(words) - 1 + len(words) % 2])
    if shares.min() < -0.5 or shares.max() > 1.5:
        raise InputError("its coordinates are not shares of the picture's size")
    outline = shares * size - 0.5
    facts = {"touches_border": reaches_frame(outline, *size), "pixelated": True}
    yield Item(id, outline, {"category": int(float(words[0]))}, facts=facts)


def _picture_of(labels: Entry) -> str:
    stem = labels.location.rpartition(".")[0]
    for place in (stem, _swap(stem, "labels", "images")):
        for suffix in (*decoding.SUFFIXES, *map(str.upper, decoding.SUFFIXES)):
            if labels.has_neighbour(f"{place}.{suffix}"):
                return f"{place}.{suffix}"
    raise InputError(
        "YOLO labels need their picture for its proportions; "
        "put it beside them, or in images/ beside labels/"
    )


def _swap(location: str, old: str, new: str) -> str:
    """Renames the last folder called `old`."""
    return re.sub(rf"^(.*[/\\]|){old}(?=[/\\])", rf"\g<1>{new}", location)
