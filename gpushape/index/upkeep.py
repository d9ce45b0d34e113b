"""What can be done with an index without computing on its shapes, and so without torch."""

from pathlib import Path
from typing import Any, Self

from gpushape.errors import InputError
from gpushape.index.ids import Ids, as_id, as_ids
from gpushape.index.searching.filters import allowed_by
from gpushape.index.searching.grammar import Where
from gpushape.index.storage.records import Id
from gpushape.index.storage.revision import Revisions, Segments
from gpushape.index.storage.store import Folder, Store
from gpushape.index.storage.verify import verify
from gpushape.index.writing.writer import changing, compact


class StoredIndex:
    """The base of `ShapeIndex`."""

    def __init__(self, store: Store, revisions: Revisions[Segments]) -> None:
        self._store = store
        self._revisions = revisions

    def ids(self, where: Where | None = None) -> list[Id]:
        """The ids of all shapes, or of those that meet a filter, in the order of adding."""
        with self._revisions.current() as revision:
            return revision.catalogue.ids(revision.segments.keys(allowed_by(where, revision)))

    def metadata(self, ids: Ids) -> list[dict[str, Any]]:
        """The built-in and own fields of each shape."""
        with self._store.transaction() as catalogue:
            return [shape.fields() for shape in catalogue.shapes(catalogue.keys(as_ids(ids)))]

    def remove(self, ids: Ids) -> int:
        """Removes shapes and returns how many. If an id is unknown, none is removed."""
        distinct = list(dict.fromkeys(as_ids(ids)))
        with self._store.lock(), changing(self._store) as writer:
            writer.remove(distinct)
        return len(distinct)

    def compact(self) -> None:
        """Frees the space of removed shapes, and joins small segments."""
        with self._store.lock():
            compact(self._store)

    def verify(self) -> int:
        """Checks every byte, and returns the number of shapes. Raises StorageError on damage."""
        return verify(self._store)

    def info(self) -> dict[str, int]:
        """How many shapes and segments it holds, its size in bytes, and its format."""
        with self._revisions.current() as (catalogue, held):
            format = catalogue.format()
        return {
            "count": held.count,
            "removed": sum(record.rows for record in held.records) - held.count,
            "segments": len(held.records),
            "bytes": self._store.size(),
            "format": format,
        }

    def close(self) -> None:
        """Frees its files and memory. It cannot be used afterwards."""
        self._revisions.forget()
        self._store.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._store.connected() as catalogue:
            return catalogue.count()

    def __contains__(self, id_: object) -> bool:
        try:
            with self._store.connected() as catalogue:
                return bool(catalogue.shapes_called([as_id(id_)]))
        except InputError:
            return False


def open_stored(path: Path) -> StoredIndex:
    store = Folder(path.expanduser(), mapped=False)
    with store.closed_on_error():
        store.require()
        with store.transaction() as catalogue:
            catalogue.model(store.label)  # refuses a newer format before anything is changed
    return StoredIndex(store, Revisions(store, Segments))
