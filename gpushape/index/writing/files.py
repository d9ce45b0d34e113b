"""Keeps an index in step with files: which to read, and what their reading replaces and removes."""

import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count, islice

import xxhash

from gpushape.compute.chunks import chunks
from gpushape.index.results import Summary
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import FileRecord
from gpushape.index.storage.store import Store
from gpushape.index.writing.moves import follow_moves, may_have_moved
from gpushape.index.writing.reconcile import reconcile
from gpushape.index.writing.rows import Rows
from gpushape.index.writing.sources import longer_names, look_up
from gpushape.index.writing.writer import changing
from gpushape.io import Entry, ReadOptions, Receipt, Skipped, pieces
from gpushape.outputs import same_file

_TAKEN = "a shape that was added or replaced directly has this id; remove it to take the file's"
_CLOCK_TICK = 0.011  # seconds within which two edits of a file can get one time


@dataclass
class _Reading:
    """A file between being chosen and the commit of its last piece."""

    file: FileRecord
    skipped: list[Skipped] = field(default_factory=list)
    begun: bool = False
    unseen: set[int] = field(default_factory=set)  # its former keys that have not come again
    gave_shapes: bool = False
    damaged: bool = False
    displaced: bool = False  # one of its ids belongs to another shape


class Files:
    def __init__(
        self,
        store: Store,
        find: Callable[..., Iterator[Entry | Skipped]],
        options: ReadOptions,
        report: Callable[[Summary], None],
    ) -> None:
        self._store, self._find, self._options, self._report = store, find, options, report
        self._open: dict[str, _Reading] = {}
        self._moves_followed = False
        with store.transaction(write=True) as catalogue:
            catalogue.extend()

    def to_read(self, passed_over: Counter[str]) -> Iterator[Entry | Skipped]:
        """The pieces of new and changed files, under the names that their ids begin with."""
        for group in chunks(self._find(passed_over), 512):
            chosen = iter(self._choose([found for found in group if isinstance(found, Entry)]))
            for found in group:
                yield from next(chosen) if isinstance(found, Entry) else [found]

    def commit(self, receipts: list[Receipt], rows: Rows) -> Summary:
        """Stores what some whole entries gave. One thread at a time may call it."""
        readings = [self._open[entry.name] for entry, *_ in receipts]
        with changing(self._store) as writer:
            catalogue = writer.catalogue
            _note(receipts, readings, catalogue)
            owners = [
                r for r, given in zip(readings, receipts, strict=True) for _ in range(given.shapes)
            ]
            summary, met, refused = reconcile(writer, rows, [r.file.number for r in owners])
            for row, shape in met:
                owners[row].unseen.discard(shape.key)
                owners[row].displaced |= shape.source != owners[row].file.number
            summary.skipped = [Skipped(rows.ids[row], _TAKEN) for row in refused]

            vanished: list[int] = []
            files = {}
            for entry in {given.entry.name: given.entry for given in receipts}.values():
                reading = self._open[entry.name]
                whole = reading.gave_shapes and not reading.damaged
                if whole and not entry.more:
                    vanished += reading.unseen
                    reading.unseen = set()
                settled = whole and not (reading.unseen or reading.displaced)
                files[entry.name] = reading.file._replace(
                    stamp=_stamp(entry) if settled else None,
                    skipped=json.dumps(reading.skipped) if reading.skipped else None,
                )
            writer.drop(vanished)
            summary.removed = len(vanished)
            catalogue.save_files([file for file in files.values() if file.number])
        return summary

    def close(self, receipts: Iterable[Receipt]) -> None:
        """Lets go of committed files. Call it on the thread that draws on `to_read`."""
        for entry, *_ in receipts:
            if not entry.more and self._open[entry.name].file.number:
                del self._open[entry.name]

    def _choose(self, entries: list[Entry]) -> list[Iterable[Entry | Skipped]]:
        with self._store.transaction() as catalogue:
            found = list(look_up(catalogue, entries))
            any_prefixed = catalogue.has_prefixed_file()  # spares a query for each new file
            moves = not self._moves_followed and any(
                may_have_moved(catalogue, entry, namesake)
                for entry, own, namesake in found
                if not own and (namesake or any_prefixed)
            )
            chosen, summary = ([], Summary()) if moves else self._claim(found, catalogue)
        if not moves:
            self._report(summary)
            return chosen
        everything = (entry for entry in self._find() if isinstance(entry, Entry))
        follow_moves(self._store, everything, self._options)
        self._moves_followed = True
        return self._choose(entries)

    def _claim(
        self, found: list[tuple[Entry, FileRecord | None, FileRecord | None]], catalogue: Catalogue
    ) -> tuple[list[Iterable[Entry | Skipped]], Summary]:
        chosen: list[Iterable[Entry | Skipped]] = []
        unchanged, prefixed = set(), 0
        for entry, own, namesake in found:
            file = own or self._new_record(entry, namesake, catalogue)
            if file.name != entry.name:
                entry = entry._replace(name=file.name, prefix=file.name.removesuffix(file.place))
            if file.name in self._open or file.number in unchanged:  # it was named twice
                chosen.append([])
            elif file.stamp is not None and file.stamp == _stamp(entry):
                unchanged.add(file.number)
                chosen.append([*_noted_skips(file)])
            else:
                prefixed += bool(entry.prefix and not own)
                chosen.append(self._begin(entry, file))
                if self._open[file.name].begun:  # its first pieces are stored
                    unchanged.add(file.number)
        shapes = catalogue.count_of_files(list(unchanged))
        return chosen, Summary(unchanged=shapes, prefixed=prefixed)

    def _new_record(
        self, entry: Entry, namesake: FileRecord | None, catalogue: Catalogue
    ) -> FileRecord:
        name, longer, holder = entry.name, longer_names(entry), namesake
        while holder := self._open[name].file if name in self._open else holder:
            if holder.place == entry.name and same_file(holder.path, entry.path):
                return holder
            name = next(longer)
            holder = catalogue.files_named([name]).get(name)
        return FileRecord(0, name, entry.name, entry.path, None, None, None)

    def _begin(self, entry: Entry, file: FileRecord) -> Iterable[Entry | Skipped]:
        if 0 <= (age := time.time() - entry.changed) < _CLOCK_TICK:
            time.sleep(_CLOCK_TICK - age)  # so that any edit after the reading changes the stamp
        reading = self._open[file.name] = _Reading(file._replace(path=entry.path))
        for done, piece in enumerate(pieces(entry, self._options) if file.stamp else (), 1):
            if piece.more and file.stamp == _stamp(piece):  # an interrupted build got this far
                reading.skipped = _noted_skips(file)
                reading.begun = reading.gave_shapes = True
                return chain([*reading.skipped], islice(pieces(entry, self._options), done, None))
        return pieces(entry, self._options)


def _note(receipts: list[Receipt], readings: list[_Reading], catalogue: Catalogue) -> None:
    """Brings the readings up to date, and gives a number to each file that has shapes."""
    stored = {r.file.number: r for r in readings if r.file.number and not r.begun}
    for number, key in catalogue.keys_of_files(list(stored)):
        stored[number].unseen.add(key)
    numbers = count(catalogue.next_file_number())
    for reading, (entry, shapes, skipped, digest) in zip(readings, receipts, strict=True):
        reading.begun = True
        reading.skipped += skipped
        reading.gave_shapes |= shapes > 0
        reading.damaged |= any(skip.id == entry.name for skip in skipped)
        if shapes or entry.more:
            file = reading.file
            number = file.number or (next(numbers) if shapes else 0)
            reading.file = file._replace(number=number, digest=digest or file.digest)


def _noted_skips(file: FileRecord) -> list[Skipped]:
    return [Skipped(*skip) for skip in json.loads(file.skipped or "[]")]


def _stamp(entry: Entry) -> int:
    # Windows has no time that every edit must change, so there the bytes decide.
    content = entry.content_digest() if os.name == "nt" and not entry.more else ""
    text = f"{entry.stamp}:{content}:{entry.rows.stop if entry.rows and entry.more else ''}"
    return xxhash.xxh3_64_intdigest(text.encode()) >> 1  # SQLite's integers are signed
