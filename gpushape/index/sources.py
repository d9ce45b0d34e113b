"""The catalogue's memory of which files it has read, so that a rerun can pass over them."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gpushape.errors import InputError
from gpushape.index.catalogue import Catalogue
from gpushape.index.rows import Source

SELECT = (
    "SELECT sources.number, name, path, stamp, skipped "
    "FROM sources JOIN origins ON origins.number = origin WHERE"
)


class Known(NamedTuple):
    number: int
    source: Source


def by_name(catalogue: Catalogue, names: Sequence[str]) -> dict[str, Known]:
    found = map(_known, catalogue.among(f"{SELECT} name IN", names))
    return {known.source.name: known for known in found}


def by_number(catalogue: Catalogue, numbers: Sequence[int]) -> dict[int, Source]:
    return dict(map(_known, catalogue.among(f"{SELECT} sources.number IN", numbers)))


def record(
    catalogue: Catalogue, sources: Collection[Source], known: dict[str, Known]
) -> dict[str, int]:
    """Stores the sources, each under its old number if it has one, and returns the numbers."""
    origins = {source.name: _origin(source) for source in sources}
    distinct = {os.fsencode(origin): origin for origin in set(origins.values())}
    catalogue.insert("INSERT OR IGNORE INTO origins (path) VALUES", [(path,) for path in distinct])
    stored = catalogue.among("SELECT path, number FROM origins WHERE path IN", list(distinct))
    origin_numbers = {distinct[path]: number for path, number in stored}
    first = catalogue.value("SELECT coalesce(max(number), 0) + 1 FROM sources")
    numbers = {
        name: known[name].number if name in known else fresh
        for fresh, name in enumerate(origins, first)
    }
    catalogue.insert(
        "REPLACE INTO sources VALUES",
        [(numbers[s.name], s.name, origin_numbers[origins[s.name]], *s[2:]) for s in sources],
    )
    return numbers


def same_file(first: Source | None, second: Source | None) -> bool:
    if first is None or second is None:
        return False
    try:
        return first.path == second.path or os.path.samefile(first.path, second.path)  # noqa: PTH121
    except OSError:
        return False


def clash(name: object, old: Source | None, new: Source) -> InputError:
    return InputError(
        f"the id {name!r} belongs to {old.path if old else 'a shape that was added directly'}, and "
        f"{new.path} would take it too. Index a folder that holds both, or remove the first"
    )


def _origin(source: Source) -> str:
    """The path without the name at its end. A folder's files share it, so it is stored once."""
    if source.path.endswith(os.sep + source.name):
        return source.path.removesuffix(source.name)
    return source.path


def _known(row: tuple[int, str, bytes, int, str | None]) -> Known:
    number, name, stored, stamp, skipped = row
    origin = os.fsdecode(stored)
    path = origin + name if origin.endswith(os.sep) else origin
    return Known(number, Source(name, path, stamp, skipped))
