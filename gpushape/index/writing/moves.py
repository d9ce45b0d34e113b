"""Recognises files that have moved, so that they keep their shapes and ids.

A file has moved if a stored one had its name and its bytes, and is gone. Once more than half of a
source's files have moved to one place, the others, edited or not, are taken to have gone with them.
"""

import os
from collections import Counter
from collections.abc import Iterable

from gpushape.compute.chunks import chunks
from gpushape.geometry import Shapes
from gpushape.index.storage.catalogue import Catalogue
from gpushape.index.storage.records import FileRecord, origin_of
from gpushape.index.storage.shapes import same_outlines
from gpushape.index.storage.store import Store
from gpushape.index.writing.recovery import CHOICES
from gpushape.index.writing.sources import is_gone, look_up
from gpushape.index.writing.writer import read_stored
from gpushape.io import Entry, ReadOptions
from gpushape.io.batches import read_batch


def may_have_moved(catalogue: Catalogue, entry: Entry, namesake: FileRecord | None) -> bool:
    return (namesake is not None and is_gone(namesake)) or catalogue.has_prefixed_file(entry.name)


def follow_moves(store: Store, entries: Iterable[Entry], options: ReadOptions) -> None:
    """Records all the new paths in one transaction."""
    moved: dict[str, FileRecord] = {}
    taken: set[tuple[str, str]] = set()
    routes: Counter[tuple[str, str]] = Counter()

    def move(file: FileRecord, path: str) -> bool:
        if free := file.name not in moved and (file.place, path) not in taken:
            moved[file.name] = file._replace(path=path)
            taken.add((file.place, path))
        return free

    for group in chunks(entries, 512):
        with store.transaction() as catalogue:
            for entry, own, namesake in look_up(catalogue, group):
                if own or not may_have_moved(catalogue, entry, namesake):
                    continue
                for twin in _twins(store, catalogue, entry, namesake, options):
                    if move(twin, entry.path):
                        place = twin.place
                        routes[origin_of(twin.path, place), origin_of(entry.path, place)] += 1
                        break

    with store.transaction(write=True) as catalogue:
        for (old, new), arrived in routes.items():
            files = catalogue.files_under(old)
            if 2 * arrived > sum(origin_of(file.path, file.place) == old for file in files):
                for file in files:
                    path = new + file.path.removeprefix(old)
                    inside = old.endswith(os.sep) or file.path == old
                    if inside and file.name not in moved and is_gone(file):
                        [(_, own, _)] = look_up(catalogue, [Entry(file.place, path, "", 0)])
                        if not own:
                            move(file, path)
        catalogue.save_files(list(moved.values()))


def _twins(
    store: Store,
    catalogue: Catalogue,
    entry: Entry,
    namesake: FileRecord | None,
    options: ReadOptions,
) -> Iterable[FileRecord]:
    digest = entry.content_digest()
    if namesake and namesake.place == entry.name and is_gone(namesake):
        if namesake.digest is None:
            same = _gives_its_shapes(store, catalogue, entry, namesake, options)
        else:
            same = namesake.digest == digest
        yield from [namesake] * same
    yield from filter(is_gone, catalogue.prefixed_twins(entry.name, digest))


def _gives_its_shapes(
    store: Store, catalogue: Catalogue, entry: Entry, file: FileRecord, options: ReadOptions
) -> bool:
    """Release 0.1.0 kept no digest and no options, so there the shapes are the evidence."""
    keys = [key for _, key in catalogue.keys_of_files([file.number])]
    ids, stored = catalogue.ids(keys), read_stored(store, catalogue, keys)
    for tried in dict.fromkeys([options, *CHOICES[:4]]) if keys else ():
        batch = read_batch([entry], tried)
        rows = {id_: row for row, id_ in enumerate(batch.ids)}
        if rows.keys() >= set(ids):
            found = Shapes.of(batch.contours[[rows[str(id_)] for id_ in ids]])
            if same_outlines(stored, found).all():
                return True
    return False
