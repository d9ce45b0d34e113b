"""Hands each entry to its reader, and turns a file's faults into reasons."""

import lzma
import zlib
from collections.abc import Iterable, Iterator
from zipfile import BadZipFile

from gpushape.errors import InputError
from gpushape.io.entries import Entry, Opened
from gpushape.io.items import Item, Skipped
from gpushape.io.readers import BY_SUFFIX, Reader
from gpushape.options import DEFAULT_OPTIONS, ReadOptions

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
    readers, opened, found = _readers(entry), Opened(*entry), None
    try:
        if entry.size == 0:
            raise InputError("the file is empty")
        if not (reader := next((r for r in readers if r.recognises(opened)), None)):
            raise InputError(f"it is neither {' nor '.join(r.format for r in readers)}")
        for found in reader.read(opened, options):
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
        return list(_readers(entry)[0].split(entry))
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


def _readers(entry: Entry) -> list[Reader]:
    return BY_SUFFIX.get(suffix_of(entry.location)) or BY_SUFFIX[""]
