"""The index as users see it. Each method hands its work to a module of its own."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import torch
from torch import Tensor

from gpushape.compute.devices import choose_device
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.geometry.arrays import Array
from gpushape.index.analysis.audit import audit
from gpushape.index.analysis.audit.findings import Findings
from gpushape.index.analysis.classification import Classing, Predictions
from gpushape.index.analysis.clusters import Clusters, find_clusters
from gpushape.index.analysis.duplicates import THRESHOLD, Duplicate, Rule, find_between, find_within
from gpushape.index.analysis.labels import LabelSource
from gpushape.index.analysis.measured import measure_stored
from gpushape.index.analysis.measurements import Measurements
from gpushape.index.analysis.outliers import NEIGHBOURS, Outlier, find_outliers
from gpushape.index.analysis.vectors import (
    NeighbourGraph,
    neighbour_graph,
    search_vectors,
    stored_vectors,
)
from gpushape.index.export import Content
from gpushape.index.given import Given, Metadata, are_paths
from gpushape.index.ids import Ids, as_ids
from gpushape.index.results import Results, Summary, with_fields
from gpushape.index.searching.filters import allowed_by
from gpushape.index.searching.grammar import Where
from gpushape.index.searching.pieces import search_pieces
from gpushape.index.searching.queries import Queries, stored_queries
from gpushape.index.searching.search import Plan, search
from gpushape.index.storage.records import FileRecord, Id
from gpushape.index.storage.snapshot import Snapshots
from gpushape.index.storage.store import Folder, Memory
from gpushape.index.team import Team
from gpushape.index.upkeep import StoredIndex
from gpushape.index.writing.adding import add_shapes
from gpushape.index.writing.ingest import Progress, ingest
from gpushape.index.writing.upgrade import Upgrade, upgrade
from gpushape.io import ReadOptions, Sources
from gpushape.io.fields import MEASURES, SOURCE_ID
from gpushape.io.memory import AnyShapes, listed
from gpushape.io.partial import PieceOptions
from gpushape.methods import Method, Model, get_method
from gpushape.methods.model import ModelLike, as_model
from gpushape.options import DEFAULT_OPTIONS, Flags, Invariance, Rerank
from gpushape.outputs import PathLike
from gpushape.tables import Fields, RowList

if TYPE_CHECKING:
    import pyarrow as pa


class ShapeIndex(StoredIndex):
    """A searchable collection of shapes. Each change is on disk when its method returns.

    Args:
        path: The index's folder. Without one, the index lives in memory.
        device: Where to compute. By default CUDA if present.
        model: The recipe of a new index. An existing index keeps its own, and refuses another.
        create: Whether to start an index where there is none.
        team: The ranks to share builds and searches with, from `gpushape.index.join`.

    >>> index = ShapeIndex()
    >>> index.add(masks, metadata={"split": "train"}).ids[:3]
    [0, 1, 2]
    >>> index.search(masks[2].rot90(), k=1, where="split=train").ids
    [[2]]
    """

    def __init__(
        self,
        path: PathLike | None = None,
        device: str | torch.device | None = None,
        model: ModelLike = None,
        *,
        create: bool = True,
        team: Team | None = None,
    ) -> None:
        self._team = team or Team(choose_device(device))
        self.device = self._team.device
        self.path = None if path is None else Path(path).expanduser()
        store = Memory() if self.path is None else Folder(self.path)
        self._snapshots = Snapshots(store, self.device)
        super().__init__(store, self._snapshots.revisions)
        wanted = None if model is None else as_model(model)
        with store.closed_on_error():
            if not create:
                store.require()
            elif not store.exists():
                store.create((wanted or Model.default()).to_bytes())
            if self.model != (wanted or self.model):
                raise InputError(
                    f"the index {path} has another model; name none, or `upgrade` it with this one"
                )

    @property
    def model(self) -> Model:
        with self._store.transaction() as catalogue:
            return self._store.model(catalogue)

    def add(
        self,
        shapes: Given,
        ids: Ids | None = None,
        metadata: Metadata | None = None,
        *,
        options: ReadOptions = DEFAULT_OPTIONS,
    ) -> Summary:
        """Adds shapes from memory, or those in files, as `add_files` does.

        A label image gives a shape for each label, with an id such as `0#3`.

        Args:
            ids: Strings or integers. By default the next unused integers. An id that is stored
                with another shape or other metadata is an error, and then nothing is added.
            metadata: A dict for each shape, or one dict of columns.
            options: What counts as one shape, and which field gives the ids.
        """
        if not are_paths(given := listed(shapes)):
            return add_shapes(self._store, self.device, given, ids, metadata, options, False)
        if ids is not None or metadata is not None:
            raise InputError(
                "files bring their own ids and metadata; to choose others, add "
                "gpushape.io.load(paths)"
            )
        return self.add_files(given, options)

    def replace(self, shapes: AnyShapes, ids: Ids, metadata: Metadata | None = None) -> Summary:
        """Like `add`, but overwrites the shape and the metadata of each id that exists."""
        return add_shapes(self._store, self.device, shapes, ids, metadata, DEFAULT_OPTIONS, True)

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
        return ingest(self._store, sources, options, workers, self._team, progress)

    def search(
        self,
        queries: Given | None = None,
        k: int | None = None,
        method: str | Method = "accurate",
        *,
        ids: Ids | None = None,
        where: Where | None = None,
        radius: float | None = None,
        rerank: Rerank | None = None,
        shortlist: int | None = None,
        partial: bool = False,
        options: ReadOptions = DEFAULT_OPTIONS,
        **flags: Unpack[Flags],
    ) -> Results:
        """Finds each query's nearest shapes. Equal distances keep the order of adding.

        Args:
            queries: Whatever `add` takes. They are read with `options`.
            k: The most matches for a query. By default 10, or all that lie within `radius`.
            ids: Stored shapes to search with, in place of `queries`.
            where: Conditions that matches must meet, such as `{"area": {">": 50}}`.
            rerank: "lcdp" re-ranks by diffusion among each query's neighbours.
            shortlist: How many of the nearest `fast` codes an alignment method re-scores.
                By default, each query has as many as it needs.
            partial: Whether the queries are pieces of what they should find, or open stretches
                of its outline. Each match then has its pose, and the `share` that it explains.
            flags: What counts as a difference, such as `mirror=False`.
        """
        if (queries is None) == (ids is None):
            raise InputError("search needs either queries or ids")
        options = PieceOptions.of(options) if partial else options
        given = None if queries is None else Queries.of(queries, options, self.device)
        with self._snapshots.current() as snapshot:
            asked = given or Queries.stored(as_ids(() if ids is None else ids), snapshot)
            allowed = allowed_by(where, snapshot)
            chosen = get_method(method, snapshot.model, **flags)
            plan = Plan(snapshot.model, chosen, k, radius, rerank, shortlist, allowed)
            if partial:
                return search_pieces(snapshot, self._team, plan, asked)
            ranking = search(snapshot.gallery, self._team, plan, asked.shapes)
            return asked.results(ranking, snapshot.catalogue)

    def duplicates(
        self,
        other: "ShapeIndex | None" = None,
        threshold: float | None = None,
        mirror: bool = True,
        *,
        upright: bool = False,
        same_size: bool = False,
        outer_only: bool = False,
    ) -> RowList[Duplicate]:
        """The shapes that are copies of an earlier one, or of one in `other`."""
        invariance = Invariance(mirror, upright, same_size, outer_only)
        rule = Rule(THRESHOLD if threshold is None else threshold, invariance)
        with (
            self._snapshots.current() as ours,
            nullcontext(ours) if other is None else other._snapshots.current() as theirs,
        ):
            found = find_within(ours, rule) if other is None else find_between(ours, theirs, rule)
            homes = {"id": ours.catalogue, "original": theirs.catalogue}
            return with_fields(Duplicate, found, homes)

    def outliers(
        self, count: int = 20, neighbours: int | None = None, where: Where | None = None
    ) -> RowList[Outlier]:
        """The shapes that lie farthest, on average, from their nearest neighbours."""
        with self._snapshots.current() as snapshot:
            allowed = allowed_by(where, snapshot)
            found = find_outliers(snapshot, count, neighbours or NEIGHBOURS, allowed)
            return with_fields(Outlier, found, dict.fromkeys(("id", "nearest"), snapshot.catalogue))

    def audit(
        self,
        other: "ShapeIndex | None" = None,
        *,
        labels: LabelSource | None = "auto",
        where: Where | None = None,
        **flags: Unpack[Flags],
    ) -> Findings:
        """What may be wrong with a segmentation data set, the most deserving of a look first.

        Args:
            other: An index that should hold no copy of these shapes, such as the training set.
            labels: Where classes come from, as for `classify`; or None.
        """
        with (
            self._snapshots.current() as ours,
            nullcontext() if other is None else other._snapshots.current() as theirs,
        ):
            return audit(ours, theirs, labels, allowed_by(where, ours), Invariance(**flags))

    def measure(
        self, where: Where | None = None, harmonics: int = 0, *, normalize: bool = True
    ) -> Measurements:
        """The measures of the stored shapes, as `gpushape.measure` gives them."""
        with self._revisions.current() as revision:
            keys = revision.segments.keys(allowed_by(where, revision))
            return measure_stored(*revision, keys, harmonics).finished(normalize)

    def cluster(
        self,
        clusters: int | None = None,
        method: str | Method | None = None,
        *,
        where: Where | None = None,
        **flags: Unpack[Flags],
    ) -> Clusters:
        """Sorts the shapes into so many groups, or as many as they form, and places them on a map.

        By default `accurate` orders the neighbours of up to 8,192 shapes, and `fast` those of more.
        """
        with self._snapshots.current() as snapshot:
            return find_clusters(snapshot, clusters, method, allowed_by(where, snapshot), **flags)

    def classify(
        self,
        queries: Given | None = None,
        labels: LabelSource = "auto",
        method: str | Method = "accurate",
        *,
        ids: Ids | None = None,
        where: Where | None = None,
        group_by: LabelSource | None = None,
        options: ReadOptions = DEFAULT_OPTIONS,
        **flags: Unpack[Flags],
    ) -> Predictions:
        """Names each query by the labelled shapes of the index, with a calibrated confidence.

        Args:
            queries: Whatever `add` takes. By default, the stored shapes that have no label.
            labels: A field, "folders", "names", "categories", a CSV file, or a dict from ids.
            ids: Stored shapes to name, each without its own label, in place of `queries`.
            where: The stored shapes that take part.
            group_by: Like `labels`, what ties shapes together, such as their plant. The confidence
                then holds for queries from new groups. By default it is their picture, if that
                leaves enough groups; "none" turns this off.
        """
        if queries is not None and ids is not None:
            raise InputError("classify takes either queries or ids")
        given = None if queries is None else Queries.of(queries, options, self.device)
        with self._snapshots.current() as snapshot:
            chosen = get_method(method, snapshot.model, **flags)
            job = Classing(snapshot, chosen, labels, group_by, allowed_by(where, snapshot))
            if given:
                return job.of_queries(given)
            return job.of_stored(None if ids is None else as_ids(ids))

    def neighbours(
        self,
        k: int = 10,
        method: str | Method = "fast",
        *,
        where: Where | None = None,
        **flags: Unpack[Flags],
    ) -> NeighbourGraph:
        """Each shape's `k` nearest others. Another method re-scores the nearest by `fast`."""
        with self._snapshots.current() as snapshot:
            chosen = get_method(method, snapshot.model, **flags)
            return neighbour_graph(snapshot, k, chosen, allowed_by(where, snapshot))

    def vectors(
        self, ids: Ids | None = None, *, where: Where | None = None, outer_only: bool = False
    ) -> Tensor:
        """The stored embeddings, float32 [N,128] on the CPU, by default in the order of `ids()`.

        Half the squared Euclidean distance between two is their `fast` distance.
        """
        with self._snapshots.current() as snapshot:
            wanted = None if ids is None else as_ids(ids)
            return stored_vectors(snapshot, wanted, allowed_by(where, snapshot), outer_only)

    def search_vectors(
        self, vectors: Array, k: int = 10, *, where: Where | None = None, outer_only: bool = False
    ) -> Results:
        """A `fast` search with embeddings [M,128], as `vectors` and `ShapeEncoder` give them."""
        with self._snapshots.current() as snapshot:
            return search_vectors(snapshot, vectors, k, allowed_by(where, snapshot), outer_only)

    def fields(self) -> list[str]:
        """The names of the built-in fields, and of all that any shape has of its own."""
        with self._store.transaction() as catalogue:
            return list(dict.fromkeys([SOURCE_ID, *MEASURES, *catalogue.own_field_names()]))

    def files(self, ids: Ids) -> list[FileRecord | None]:
        """The file that each shape was read from, with its `name` and `path`; None for memory."""
        with self._store.transaction() as catalogue:
            records = catalogue.shapes(catalogue.keys(as_ids(ids)))
            files = catalogue.files_numbered(list({r.source for r in records if r.source}))
            return [files[record.source] if record.source else None for record in records]

    def shapes(self, ids: Ids) -> Shapes:
        """The shapes as they are stored, on the CPU. `compare` takes them."""
        with self._snapshots.current() as snapshot:
            return snapshot.gallery.read(snapshot.catalogue.keys(as_ids(ids)), "cpu")

    def outlines(self, ids: Ids) -> Tensor:
        """The stored outlines [B,200,2], on the CPU and in the coordinates of their sources."""
        return self.shapes(ids).outlines()

    def rings(self, ids: Ids) -> list[list[Tensor]]:
        """Each shape's rings [P,2]: its outline, then its holes and further parts."""
        return self.shapes(ids).rings()

    def resolve(
        self, texts: Sequence[str], options: ReadOptions = DEFAULT_OPTIONS
    ) -> dict[str, Id]:
        """Of queries as commands take them, those that mean a stored shape, and its id."""
        with self._store.transaction() as catalogue:
            return stored_queries(texts, options, catalogue)

    def to_arrow(self, fields: Fields = None, *, where: Where | None = None) -> "pa.Table":
        """A row for each shape: its id, and a column for each field or for each of `fields`."""
        with self._snapshots.current() as snapshot:
            keys = snapshot.gallery.keys(allowed_by(where, snapshot))
            return Content(snapshot, keys, fields).to_arrow()

    def export(self, path: PathLike, where: Where | None = None, fields: Fields = None) -> int:
        """Writes the shapes to a .parquet, .csv, .npz or .jsonl file, and returns how many."""
        with self._snapshots.current() as snapshot:
            keys = snapshot.gallery.keys(allowed_by(where, snapshot))
            Content(snapshot, keys, fields).export(path)
        return len(keys)

    def upgrade(
        self, model: ModelLike = None, progress: Callable[[int], None] = lambda shapes: None
    ) -> Upgrade:
        """Moves the index to the current format, or to another model. A rerun resumes.

        Holes and parts that format 1 did not keep are read from the files that are still there.
        """
        return upgrade(
            self._store, None if model is None else as_model(model), self.device, progress
        )

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<ShapeIndex {self._store.label}, on {self.device}>"
