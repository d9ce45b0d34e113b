"""The index as users see it. Each method hands its work to a module of its own."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.compute.devices import choose_device
from gpushape.errors import InputError, StorageError
from gpushape.index.analysis.duplicates import THRESHOLD, Duplicate, Rule, find_between, find_within
from gpushape.index.analysis.outliers import NEIGHBOURS, Outlier, find_outliers
from gpushape.index.export import export, outlines_of
from gpushape.index.results import Results, Summary
from gpushape.index.searching.filters import allowed_by
from gpushape.index.searching.grammar import Where
from gpushape.index.searching.queries import Queries, are_paths, listed
from gpushape.index.searching.search import Plan, search
from gpushape.index.storage.catalogue import FORMAT
from gpushape.index.storage.records import Id
from gpushape.index.storage.snapshot import Snapshots
from gpushape.index.storage.store import Folder, Memory, Store
from gpushape.index.storage.verify import verify
from gpushape.index.team import Team
from gpushape.index.writing.adding import add_shapes
from gpushape.index.writing.ingest import Encoder, Progress, ingest
from gpushape.index.writing.rows import Metadata, as_id, as_ids
from gpushape.index.writing.writer import changing, compact
from gpushape.io import ReadOptions, Sources
from gpushape.io.options import DEFAULT_OPTIONS
from gpushape.methods import Model

Ids = Id | Iterable[Id]
PathLike = str | os.PathLike[str]


class ShapeIndex:
    """A searchable collection of shapes. Each change is on disk when its method returns.

    Args:
        path: The index's folder. Without one, the index lives in memory.
        device: Where to compute. By default CUDA if present.
        model: The recipe of a new index. An existing index keeps its own, and refuses another.
        create: Whether to start an index where there is none.
        team: The ranks to share builds and searches with, from `gpushape.index.join`.
    """

    def __init__(
        self,
        path: PathLike | None = None,
        device: str | torch.device | None = None,
        model: Model | PathLike | None = None,
        *,
        create: bool = True,
        team: Team | None = None,
    ) -> None:
        self._team = team or Team(choose_device(device))
        self.device = self._team.device
        self.path = None if path is None else Path(path).expanduser()
        self._store: Store = Memory() if self.path is None else Folder(self.path)
        wanted = Model.load(model) if isinstance(model, str | os.PathLike) else model
        try:
            if not self._store.exists():
                if not create:
                    raise StorageError(f"there is no index at {path}")
                self._store.create((wanted or Model.default()).to_bytes())
            with self._store.connected() as catalogue:
                self.model = Model.from_bytes(catalogue.model(self._store.label))
            if wanted is not None and wanted != self.model:
                raise InputError(f"the index {path} was built with another model; start a new one")
        except BaseException:
            self._store.database.close()
            raise
        self._snapshots = Snapshots(self._store, self.device)

    def add(self, shapes: Any, ids: Ids | None = None, metadata: Metadata | None = None) -> Summary:
        """Adds masks, outlines or contours, or the shapes in files, as `add_files` does.

        Args:
            ids: Strings or integers. By default the next unused integers. An id that is stored
                with another shape or other metadata is an error, and then nothing is added.
            metadata: A dict for each shape, or one dict of columns.
        """
        if not are_paths(shapes := listed(shapes)):
            return add_shapes(self._store, self.model, self.device, shapes, ids, metadata, False)
        if ids is not None or metadata is not None:
            raise InputError(
                "files bring their own ids and metadata; to choose others, add "
                "gpushape.io.load(paths).contours"
            )
        return self.add_files(shapes)

    def replace(self, shapes: Any, ids: Ids, metadata: Metadata | None = None) -> Summary:
        """Like `add`, but overwrites the shape and the metadata of each id that exists."""
        return add_shapes(self._store, self.model, self.device, shapes, ids, metadata, True)

    def add_files(
        self,
        sources: Sources,
        options: ReadOptions = DEFAULT_OPTIONS,
        workers: int | None = None,
        progress: Progress = lambda shapes, skipped: None,
    ) -> Summary:
        """Indexes files, folders and archives. Unchanged files are passed over, so a rerun resumes.

        Args:
            workers: How many processes decode. By default one a core.
            progress: Called with the number of shapes handled, and the skips, since its last call.
        """
        encoder = Encoder(self.model, options, workers)
        return ingest(self._store, sources, encoder, self._team, progress)

    def remove(self, ids: Ids) -> int:
        """Removes shapes and returns how many. If an id is unknown, none is removed."""
        distinct = list(dict.fromkeys(as_ids(ids)))
        with self._store.lock(), changing(self._store) as writer:
            writer.remove(distinct)
        return len(distinct)

    def search(
        self,
        queries: Any = None,
        k: int | None = None,
        method: str = "accurate",
        *,
        ids: Ids | None = None,
        where: Where | None = None,
        radius: float | None = None,
        rerank: str | None = None,
        shortlist: int | None = None,
        mirror: bool = True,
        options: ReadOptions = DEFAULT_OPTIONS,
    ) -> Results:
        """Finds each query's nearest shapes. Equal distances keep the order of adding.

        Args:
            queries: Masks, outlines, contours, or paths that are read with `options`.
            k: The most matches for a query. By default 10, or all that lie within `radius`.
            ids: Stored shapes to search with, in place of `queries`.
            where: Conditions that matches must meet, such as `{"area": {">": 50}}`.
            rerank: "lcdp" re-ranks by diffusion among each query's neighbours.
            shortlist: How many of the nearest `fast` codes an alignment method re-scores.
            mirror: Whether a shape matches its mirror image.
        """
        if (queries is None) == (ids is None):
            raise InputError("search needs either queries or ids")
        plan = Plan(self.model, method, mirror, k, radius, rerank, shortlist)
        given = Queries.of(queries, options, self.device) if ids is None else as_ids(ids)
        with self._snapshots.current() as snapshot:
            asked = given if isinstance(given, Queries) else Queries.stored(given, snapshot)
            allowed = allowed_by(where, snapshot)
            ranking = search(snapshot.gallery, self._team, plan, asked.steps, allowed)
            return asked.results(ranking, snapshot.catalogue)

    def duplicates(
        self, other: "ShapeIndex | None" = None, threshold: float | None = None, mirror: bool = True
    ) -> list[Duplicate]:
        """The shapes that are copies of an earlier one, or of one in `other`."""
        rule = Rule(THRESHOLD if threshold is None else threshold, mirror)
        with self._snapshots.current() as snapshot:
            if other is None:
                return find_within(snapshot, rule)
            with other._snapshots.current() as reference:
                return find_between(snapshot, reference, other.model, rule)

    def outliers(
        self, count: int = 20, neighbours: int | None = None, where: Where | None = None
    ) -> list[Outlier]:
        """The shapes that lie farthest, on average, from their nearest neighbours."""
        with self._snapshots.current() as snapshot:
            return find_outliers(
                snapshot, count, neighbours or NEIGHBOURS, allowed_by(where, snapshot)
            )

    def ids(self, where: Where | None = None) -> list[Id]:
        """In the order of adding."""
        with self._snapshots.current() as snapshot:
            return snapshot.catalogue.ids(snapshot.gallery.keys(allowed_by(where, snapshot)))

    def metadata(self, ids: Ids) -> list[dict[str, Any]]:
        with self._store.transaction() as catalogue:
            return [shape.fields() for shape in catalogue.shapes(catalogue.keys(as_ids(ids)))]

    def outlines(self, ids: Ids) -> Tensor:
        """The stored outlines [B,200,2], on the CPU and in the coordinates of their sources."""
        with self._snapshots.current() as snapshot:
            return outlines_of(snapshot.gallery.read(snapshot.catalogue.keys(as_ids(ids))))

    def export(self, path: PathLike, where: Where | None = None) -> int:
        """Writes ids, outlines and codes to a .npz or .jsonl file, and returns how many."""
        with self._snapshots.current() as snapshot:
            keys = snapshot.gallery.keys(allowed_by(where, snapshot))
            export(snapshot, path, keys)
        return len(keys)

    def compact(self) -> None:
        """Frees the space of removed shapes, and joins small segments."""
        with self._store.lock():
            compact(self._store)

    def verify(self) -> int:
        """Checks every byte, and returns the number of shapes. Raises StorageError on damage."""
        return verify(self._store)

    def info(self) -> dict[str, int]:
        with self._snapshots.current() as snapshot:
            gallery = snapshot.gallery
        return {
            "count": gallery.count,
            "removed": sum(record.rows for record in gallery.records) - gallery.count,
            "segments": len(gallery.records),
            "bytes": self._store.size(),
            "format": FORMAT,
        }

    def close(self) -> None:
        self._snapshots.forget()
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

    def __repr__(self) -> str:
        return f"<ShapeIndex {self._store.label}, on {self.device}>"
