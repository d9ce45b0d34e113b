"""Gives each file that is found its record: the one for its path, or a new one with a free name."""

import os
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import PurePath

from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import FileRecord
from gpushape.io import Entry
from gpushape.io.names import printable
from gpushape.outputs import same_file


def look_up(
    catalogue: Catalogue, entries: Sequence[Entry]
) -> Iterator[tuple[Entry, FileRecord | None, FileRecord | None]]:
    """Each entry, its own record, and the record that has its name, which may be the same."""
    named = catalogue.files_named([entry.name for entry in entries])
    any_prefixed = catalogue.has_prefixed_file()
    for entry in entries:
        own = namesake = named.get(entry.name)
        if not (own and own.place == entry.name and same_file(own.path, entry.path)):
            own = catalogue.prefixed_file(entry.name, entry.path) if any_prefixed else None
        yield entry, own, namesake


def is_gone(file: FileRecord) -> bool:
    return not os.access(file.path, os.F_OK)


def longer_names(entry: Entry) -> Iterator[str]:
    """The name under ever more of the folders above its source."""
    name = entry.name
    for folder in reversed(PurePath(entry.root).parts[1:]):
        yield (name := f"{printable(folder)}/{name}")
    yield from (f"{number}/{name}" for number in count(2))
