"""Hands each entry to its reader, and turns a file's faults into reasons."""

from collections.abc import Iterable, Iterator

from gpushape.errors import InputError
from gpushape.io.containers.gzipped import is_gzipped
from gpushape.io.entries import Entry, Opened
from gpushape.io.faults import FILE_FAULTS, explain
from gpushape.io.ids import record_ids
from gpushape.io.items import Item, Skipped
from gpushape.io.names import suffix_of
from gpushape.io.readers import BY_SUFFIX, COMPANION_SUFFIXES, Reader
from gpushape.options import DEFAULT_OPTIONS, ReadOptions


def read(entry: Entry, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Item | Skipped]:
    """Yields the entry's shapes, and whatever had to be left out. Bad content never raises."""
    for found in read_unpainted(entry, options):
        yield found.painted() if isinstance(found, Item) else found


def read_unpainted(entry: Entry, options: ReadOptions) -> Iterator[Item | Skipped]:
    """The same for tracing, which takes run lengths as they are."""
    found = None
    try:
        if entry.read:
            findings = entry.read()
        else:
            reader, opened = reader_of(entry)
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


def reader_of(entry: Entry) -> tuple[Reader, Opened]:
    """The reader that recognises it, and the entry as that reader takes it."""
    if entry.size == 0 or (is_gzipped(entry.location) and not _first_byte(entry)):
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


def _first_byte(entry: Entry) -> bytes:
    with entry.open() as file:
        return file.read(1)
