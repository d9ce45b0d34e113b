"""Cuts a large file into pieces, which workers share and an index commits one by one."""

import math
from collections.abc import Iterable, Iterator

from gpushape.io.containers.gzipped import is_gzipped
from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS, explain
from gpushape.io.items import Skipped
from gpushape.io.names import suffix_of
from gpushape.io.parcels import PARCEL_BYTES, PARCEL_RECORDS, Parcel
from gpushape.io.readers import READERS, Parcels
from gpushape.io.reading import reader_of
from gpushape.options import DEFAULT_OPTIONS, ReadOptions

_GZIP_RATIO = 16  # a generous guess at how much text shrinks
_RECORD_BYTES = PARCEL_BYTES // PARCEL_RECORDS  # the least that a record counts for, as work
_SHARED_FROM = {s: r.shared_from for r in READERS if r.split or r.parcels for s in r.suffixes}


def pieces(entry: Entry, options: ReadOptions = DEFAULT_OPTIONS) -> Iterable[Entry]:
    """The entry, cut lazily into pieces that workers can share. Faults are left for `read`."""
    least = _SHARED_FROM.get(suffix_of(entry.location), math.inf)
    size = entry.size * (_GZIP_RATIO if is_gzipped(entry.location) else 1)
    if size < least or entry.rows is not None:
        return [entry]
    try:
        reader, opened = reader_of(entry)
        if reader.parcels:
            return _carrying(entry, _until_fault(reader.parcels, opened, options))
        return [*reader.split(entry)] if reader.split else [entry]
    except FILE_FAULTS:
        return [entry]


def in_pieces(
    entries: Iterable[Entry | Skipped], options: ReadOptions
) -> Iterator[Entry | Skipped]:
    for entry in entries:
        yield from pieces(entry, options) if isinstance(entry, Entry) else [entry]


def _carrying(entry: Entry, parcels: Iterator[Parcel]) -> Iterator[Entry]:
    """Each piece is held back until it is known whether another follows."""
    held, start = None, 0
    for count, size, read_parcel in parcels:
        if held:
            yield held._replace(more=True)
        rows, weight = range(start, start := start + count), max(size, count * _RECORD_BYTES)
        held = entry._replace(size=weight, rows=rows, read=read_parcel)
    yield held or entry._replace(rows=range(0), read=list)


def _until_fault(parcels: Parcels, entry: Opened, options: ReadOptions) -> Iterator[Parcel]:
    """Nothing is read until the first parcel is asked for, since many files may be waiting."""
    try:
        yield from parcels(entry, options)
    except FILE_FAULTS as error:
        yield Parcel.skipping(entry.name, explain(error))
