"""Decides what incoming rows mean for the ids that an index already holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gpushape.errors import InputError
from gpushape.index import sources
from gpushape.index.catalogue import Catalogue, Id
from gpushape.index.results import Summary
from gpushape.index.rows import Rows, Source
from gpushape.index.segment import Columns


@dataclass
class Changes:
    numbers: list[int | None]  # of each incoming row's source
    fresh: list[int] = field(default_factory=list)  # the incoming rows to store
    dropped: list[int] = field(default_factory=list)  # the keys to remove
    summary: Summary = field(default_factory=Summary)


def reconcile(
    catalogue: Catalogue, rows: Rows, overwrite: bool, read: Callable[[list[int]], Columns]
) -> Changes:
    """Records the rows' sources, and sorts the rows into new, unchanged and replacing ones.

    A stored shape gives way only to its own file's new content, or when `overwrite` is set.
    """
    wanted = _first_of_each_id(rows)
    incoming = _sources_by_name(rows)
    known = sources.by_name(catalogue, list(incoming))
    reread = _reread(known, incoming)
    existing = catalogue.among(
        "SELECT key, id, source, metadata FROM items WHERE id IN", list(wanted)
    )
    owners = sources.by_number(catalogue, [number for _, _, number, _ in existing])
    numbers = sources.record(catalogue, incoming.values(), known)
    changes = Changes([numbers[source.name] if source else None for source in rows.sources])

    stored = read([key for key, *_ in existing])
    alike = stored.same_outlines(rows.columns[[wanted[id_] for _, id_, *_ in existing]])
    for (key, id_, number, metadata), same in zip(existing, alike, strict=True):
        row = wanted[id_]
        source, owner = rows.sources[row], owners.get(number)
        if same and metadata == rows.metadata[row]:
            del wanted[id_]
            changes.summary.unchanged += 1
            if changes.numbers[row] not in (None, number):
                catalogue.run(
                    "UPDATE items SET source = ? WHERE key = ?", changes.numbers[row], key
                )
        elif overwrite or sources.same_file(owner, source):
            changes.dropped.append(key)
        elif source:
            raise sources.clash(id_, owner, source)
        else:
            raise InputError(
                f"the index holds another shape or other metadata under the id {id_!r}; "
                "use replace() to overwrite it"
            )
    changes.fresh = list(wanted.values())
    changes.summary.replaced = len(changes.dropped)
    changes.summary.added = len(wanted) - len(changes.dropped)

    # What a changed file no longer holds goes too.
    former = catalogue.among("SELECT key FROM items WHERE source IN", reread)
    vanished = {key for (key,) in former} - {key for key, *_ in existing}
    changes.dropped += vanished
    changes.summary.removed = len(vanished)
    return changes


def _first_of_each_id(rows: Rows) -> dict[Id, int]:
    """An id may come twice only because one file was named twice."""
    first: dict[Id, int] = {}
    for row, id_ in enumerate(rows.ids):
        earlier = first.setdefault(id_, row)
        if earlier != row and (source := rows.sources[row]):
            same = rows.columns[[earlier]].same_outlines(rows.columns[[row]])[0]
            if not (same and sources.same_file(rows.sources[earlier], source)):
                raise sources.clash(id_, rows.sources[earlier], source)
    return first


def _sources_by_name(rows: Rows) -> dict[str, Source]:
    named: dict[str, Source] = {}
    for source in filter(None, rows.sources):
        earlier = named.setdefault(source.name, source)
        if earlier is not source and not sources.same_file(earlier, source):
            raise sources.clash(source.name, earlier, source)
    return named


def _reread(known: dict[str, sources.Known], incoming: dict[str, Source]) -> list[int]:
    """The numbers of the files that were read before.

    A name whose old file is gone may have moved: it passes here, and its shapes must then prove
    to be the stored ones.
    """
    numbers = []
    for name, (number, old) in known.items():
        if sources.same_file(old, incoming[name]):
            numbers.append(number)
        elif Path(old.path).exists():
            raise sources.clash(name, old, incoming[name])
    return numbers
