"""Hands each entry to its reader, and turns a file's faults into reasons."""

import json
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from zipfile import BadZipFile

from gpushape.errors import InputError
from gpushape.io.garbage import collection_paused
from gpushape.io.items import Entry, Item, Skipped
from gpushape.io.options import DEFAULT_OPTIONS, MAX_JSON_BYTES, ReadOptions
from gpushape.io.readers import arrays, coco, geojson, pictures, tps, xy, yolo

Reader = Callable[[Entry, ReadOptions], Iterator[Item | Skipped]]

# zipfile raises the last two for a cut-off member and for a compression that it lacks.
FILE_FAULTS = (
    InputError,
    OSError,
    BadZipFile,
    zlib.error,
    lzma.LZMAError,
    UnicodeDecodeError,
    EOFError,
    NotImplementedError,
)


def read(entry: Entry, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Item | Skipped]:
    """Yields the entry's shapes, and whatever had to be left out. Bad content never raises."""
    reader = READERS.get(suffix_of(entry.location), _read_picture)
    found = None
    try:
        if entry.size == 0:
            raise InputError("the file is empty")
        for found in reader(entry, options):
            yield found
        if found is None:
            raise InputError("it holds no shapes")
    except FILE_FAULTS as error:
        yield Skipped(entry.name, explain(error))


def read_all(entries: Iterable[Entry | Skipped], options: ReadOptions) -> Iterator[Item | Skipped]:
    for entry in entries:
        yield from [entry] if isinstance(entry, Skipped) else read(entry, options)


def pieces(entry: Entry) -> list[Entry]:
    """The entry, cut into parts that workers can share. A fault is left for `read` to report."""
    try:
        return list(arrays.cut_stack(entry)) if suffix_of(entry.name) == "npy" else [entry]
    except FILE_FAULTS:
        return [entry]


def in_pieces(entries: Iterable[Entry | Skipped]) -> Iterator[Entry | Skipped]:
    for entry in entries:
        yield from pieces(entry) if isinstance(entry, Entry) else [entry]


def explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"it cannot be read: {getattr(error, 'strerror', None) or str(error) or 'it ends early'}"


def suffix_of(name: str) -> str:
    return name.rpartition(".")[2].lower() if "." in name else ""


def _read_picture(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    if yolo.is_annotated(entry):
        raise InputError("a photo whose shapes are read from its YOLO labels instead")
    return pictures.read(entry, options)


def _read_text(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    return (yolo if yolo.holds_labels(entry) else xy).read(entry, options)


def _read_json(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    text = entry.text(MAX_JSON_BYTES)
    try:
        with collection_paused():
            document = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if geojson.recognises(document):
        return geojson.read(entry.name, document, options)
    if coco.recognises(document):
        return coco.read(entry.name, document)
    raise InputError("this JSON is neither COCO annotations nor GeoJSON")


READERS: dict[str, Reader] = {
    **dict.fromkeys(pictures.SUFFIXES, _read_picture),
    **dict.fromkeys(("npy", "npz"), arrays.read),
    **dict.fromkeys(("json", "geojson"), _read_json),
    **dict.fromkeys(("csv", "tsv", "xy"), xy.read),
    "txt": _read_text,
    "tps": tps.read,
}
