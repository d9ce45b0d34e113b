"""Hands each entry to its reader, and turns a file's faults into reasons."""

import math
from collections.abc import Iterable, Iterator

from gpushape.errors import InputError
from gpushape.io.containers.gzipped import is_gzipped, unpacked_size
from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS, explain
from gpushape.io.items import Item, Part, Skipped, record_ids
from gpushape.io.names import suffix_of
from gpushape.io.readers import BY_SUFFIX, COMPANION_SUFFIXES, READERS, Parts, Reader
from gpushape.options import DEFAULT_OPTIONS, ReadOptions

_GZIP_RATIO = 16  # a generous guess at how much text shrinks
_RECORD_BYTES = 512  # what a record weighs at least, for the sake of its traced shape
_SHARED_FROM = {s: r.shared_from for r in READERS if r.split or r.parts for s in r.suffixes}


def read(entry: Entry, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Item | Skipped]:
    """Yields the entry's shapes, and whatever had to be left out. Bad content never raises."""
    found = None
    try:
        if entry.read:
            findings = entry.read()
        else:
            reader, opened = _reader_of(entry)
            if entry.fields and (field := options.id_field):
                [name] = record_ids(entry.name, [entry.fields.get(field)], field)
                opened = opened._replace(name=name)
            findings = reader.read(opened, options)
        for found in findings:
            if entry.fields and isinstance(found, Item):
                found.metadata.update({**entry.fields, **found.metadata})
            yield found
        if found is None and not (entry.rows and (entry.rows.start or entry.more)):
            raise InputError("it holds no shapes")
    except FILE_FAULTS as error:
        yield Skipped(entry.name, explain(error))


def read_all(entries: Iterable[Entry | Skipped], options: ReadOptions) -> Iterator[Item | Skipped]:
    for entry in entries:
        yield from [entry] if isinstance(entry, Skipped) else read(entry, options)


def pieces(entry: Entry, options: ReadOptions = DEFAULT_OPTIONS) -> Iterable[Entry]:
    """The entry, cut lazily into pieces that workers can share. Faults are left for `read`."""
    least = _SHARED_FROM.get(suffix_of(entry.location), math.inf)
    size = entry.size * (_GZIP_RATIO if is_gzipped(entry.location) else 1)
    if size < least or entry.rows is not None:
        return [entry]
    try:
        reader, opened = _reader_of(entry)
        if reader.parts:
            return _carrying(entry, _until_fault(reader.parts, opened, options))
        return [*reader.split(entry)] if reader.split else [entry]
    except FILE_FAULTS:
        return [entry]


def in_pieces(
    entries: Iterable[Entry | Skipped], options: ReadOptions
) -> Iterator[Entry | Skipped]:
    for entry in entries:
        yield from pieces(entry, options) if isinstance(entry, Entry) else [entry]


def _carrying(entry: Entry, parts: Iterator[Part]) -> Iterator[Entry]:
    """Each piece is held back until it is known whether another follows."""
    held, start = None, 0
    for count, size, read_part in parts:
        if held:
            yield held._replace(more=True)
        rows, weight = range(start, start := start + count), max(size, count * _RECORD_BYTES)
        held = entry._replace(size=weight, rows=rows, read=read_part)
    yield held or entry._replace(rows=range(0), read=list)


def _until_fault(parts: Parts, entry: Opened, options: ReadOptions) -> Iterator[Part]:
    """Nothing is read until the first part is asked for, since many files may be waiting."""
    try:
        yield from parts(entry, options)
    except FILE_FAULTS as error:
        yield Part.skipping(entry.name, explain(error))


def _reader_of(entry: Entry) -> tuple[Reader, Opened]:
    if entry.size and is_gzipped(entry.location):
        with entry.open() as file:
            entry = entry._replace(size=unpacked_size(file))
    if entry.size == 0:
        raise InputError("the file is empty")
    opened, readers = Opened._make(entry), BY_SUFFIX.get(suffix := suffix_of(entry.location))
    for reader in readers or BY_SUFFIX[""]:
        if reader.recognises(opened):
            vars(opened).pop("first_record", None)  # it may be large
            return reader, opened
    if suffix and readers:
        *others, last = (reader.format for reader in readers)
        raise InputError(f"it is not {', '.join(others)}{' or ' * bool(others)}{last}")
    if suffix in COMPANION_SUFFIXES:
        raise InputError("it only accompanies a map; name the .shp or .gpkg file beside it")
    kind = f"files that end in .{suffix}" if suffix else "files without a suffix"
    raise InputError(f"its format is unknown: there is no reader for {kind}")
