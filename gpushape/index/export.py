"""An index's content as a table, or as a file that needs no gpushape to read, in flat memory."""

import csv
import io
import json
import pickle
import shutil
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

import numpy as np

from gpushape.errors import InputError
from gpushape.index.analysis.measured import derived_of
from gpushape.index.storage.records import MEASURES, ShapeRecord
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io.fields import table_fields
from gpushape.io.placement import Placement
from gpushape.io.readers import exported
from gpushape.methods.fast import Fast
from gpushape.outputs import PathLike, atomic_write, check_output
from gpushape.tables import (
    Fields,
    Kinds,
    Table,
    as_arrow,
    derived_name,
    field_list,
    kinds_in,
    spreadsheet_row,
    with_gaps,
)

if TYPE_CHECKING:
    import pyarrow as pa

_RUN_ROWS = 4096


class _Run(NamedTuple):
    """Some shapes, with their rings in the coordinates of their sources."""

    placements: list[Placement]
    codes: np.ndarray  # int8 [n,D]
    outlines: np.ndarray  # float64 [n,200,2]
    ring_counts: np.ndarray  # int64 [n]: the other rings of each shape
    ring_sizes: np.ndarray  # int64 [r]
    rings: np.ndarray  # float64 [v,2]

    def restored(self) -> Self:
        """Undoes, in place, what reading did to maps: the projection, and the flip of y."""
        ends = np.concatenate([[0], self.ring_sizes.cumsum()])[self.ring_counts.cumsum()]
        shapes = zip(self.placements, self.outlines, np.split(self.rings, ends[:-1]), strict=True)
        for placement, outline, rings in shapes:
            if placement != Placement():
                points = placement.restore(np.concatenate([outline, rings]))
                outline[:], rings[:] = np.split(points, [len(outline)])
        return self


class _Chunk(NamedTuple):
    """Some rows of the table."""

    columns: dict[str, Any]
    placements: list[Placement]


class Content(NamedTuple):
    """The chosen shapes of a snapshot, and the fields that a table shows of them."""

    snapshot: Snapshot
    keys: np.ndarray
    fields: Fields

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        kinds, chunks = self._table(io.BytesIO())
        return pa.concat_tables(as_arrow(chunk.columns, kinds) for chunk in chunks)

    def export(self, path: PathLike) -> None:
        suffix = Path(path).suffix.lower()
        inputs = self.snapshot.catalogue.paths_ending(suffix)
        target = check_output(path, ".parquet", ".csv", ".npz", ".jsonl", inputs=inputs)
        if self.fields is not None and suffix not in (".parquet", ".csv"):
            raise InputError("fields can be chosen for .parquet and .csv files only")
        if len(self.keys) == 0:
            raise InputError("there is no shape to export")
        with atomic_write(target) as file, TemporaryFile(dir=target.parent) as spool:
            match suffix:
                case ".parquet":
                    self._write_parquet(file, *self._table(spool, exported.COLUMNS))
                case ".csv":
                    _write_csv(file, *self._table(spool))
                case ".jsonl":
                    self._write_jsonl(file)
                case ".npz":
                    self._write_npz(file, target.parent)

    def _write_parquet(self, file: BinaryIO, kinds: Kinds, chunks: Iterable[_Chunk]) -> None:
        import pyarrow.parquet as pq

        def with_geometry(keys: np.ndarray, chunk: _Chunk) -> "pa.Table":
            table = as_arrow(chunk.columns, kinds)
            for name, column in _geometry(self._run(keys, chunk.placements)).items():
                table = table.append_column(name, column)
            return table

        groups = map(with_geometry, self._cut(), chunks)
        first = next(groups)
        # Coordinates never repeat, so no time goes on packing them.
        packed = [*first.column_names, "code.list.element"]
        with pq.ParquetWriter(
            file,
            first.schema,
            use_dictionary=packed,
            write_statistics=first.column_names,
            compression=dict.fromkeys(first.column_names, "snappy"),
        ) as writer:
            for group in chain([first], groups):
                writer.write_table(group)

    def _write_jsonl(self, file: BinaryIO) -> None:
        for records, run in self._runs():
            rings = iter(np.split(run.rings, run.ring_sizes.cumsum()))
            for record, placement, code, outline, count in zip(records, *run[:4], strict=True):
                row = {"id": record.id, "metadata": record.fields(), "code": code.tolist()}
                row["outline"] = outline.tolist()
                row["rings"] = [next(rings).tolist() for _ in range(count)]
                if placement.crs:
                    row["crs"] = placement.crs
                file.write(json.dumps(row).encode() + b"\n")

    def _write_npz(self, file: BinaryIO, folder: Path) -> None:
        """A zip file takes one member at a time, so the arrays gather in files beside it."""
        catalogue = self.snapshot.catalogue
        id_type = f"U{max(catalogue.longest_id(), 1)}" if str in catalogue.id_kinds() else "int64"
        measures = [(name, "float64") for name in MEASURES]
        names = "ids", "measures", *_Run._fields[1:]
        with ExitStack() as stack:
            spools = [stack.enter_context(TemporaryFile(dir=folder)) for _ in names]
            lengths = np.zeros(len(names), np.int64)
            for records, (_, *arrays) in self._runs():
                ids = np.array([record.id for record in records], id_type)
                pieces = ids, np.array([record[4:] for record in records], measures), *arrays
                lengths += list(map(len, pieces))
                for spool, piece in zip(spools, pieces, strict=True):
                    spool.write(piece.tobytes())
            archive = stack.enter_context(zipfile.ZipFile(file, "w"))
            for name, spool, length, last in zip(names, spools, lengths, pieces, strict=True):
                header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(last))
                header["shape"] = int(length), *last.shape[1:]
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member, spool:
                    np.lib.format.write_array_header_1_0(member, header)
                    spool.seek(0)
                    shutil.copyfileobj(spool, member, 1 << 20)

    def _table(
        self, spool: IO[bytes], reserved: Iterable[str] = ()
    ) -> tuple[Kinds, Iterator[_Chunk]]:
        """All the rows decide a column's type, so they wait in `spool` until it is known."""
        catalogue, gallery, _ = self.snapshot
        fields = self.fields
        if "id" in field_list(fields) and not catalogue.has_own_field("id"):  # every table has it
            fields = [name for name in field_list(fields) if name != "id"]
        derived = {
            field: name
            for field in field_list(fields)
            if (name := derived_name(field)) and not catalogue.has_own_field(field)
        }

        def spooled(keys: np.ndarray) -> dict[str, Any]:
            records = catalogue.shapes(keys)
            details = [table_fields(record.id, record.fields()) for record in records]
            table = Table({"id": [record.id for record in records]}, {"": details})
            columns = table.flat(fields, reserved)
            if derived:
                found = derived_of(records, gallery.read(keys), derived.values())
                columns |= {field: with_gaps(found[name]) for field, name in derived.items()}
            pickle.dump(_Chunk(columns, [record.placement() for record in records]), spool)
            return columns

        kinds = kinds_in(map(spooled, cut := self._cut()))
        spool.seek(0)
        return kinds, (pickle.load(spool) for _ in cut)

    def _runs(self) -> Iterator[tuple[list[ShapeRecord], _Run]]:
        for keys in self._cut():
            records = self.snapshot.catalogue.shapes(keys)
            yield records, self._run(keys, [record.placement() for record in records])

    def _run(self, keys: np.ndarray, placements: list[Placement]) -> _Run:
        shapes = self.snapshot.gallery.read(keys, "cpu")
        others, codes = shapes.polygons(), Fast(self.snapshot.model.embedding).codes(shapes)
        tensors = (
            codes,
            shapes.outlines(),
            others.counts,
            others.values.counts,
            others.values.values,
        )
        return _Run(placements, *(tensor.numpy() for tensor in tensors)).restored()

    def _cut(self) -> list[np.ndarray]:
        return np.split(self.keys, range(_RUN_ROWS, len(self.keys), _RUN_ROWS))


def _write_csv(file: BinaryIO, kinds: Kinds, chunks: Iterable[_Chunk]) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(spreadsheet_row(kinds))
    for columns, _ in chunks:
        absent = [None] * len(columns["id"])
        rows = zip(*(columns.get(name, absent) for name in kinds), strict=True)
        writer.writerows(map(spreadsheet_row, rows))
    text.detach()


def _geometry(run: _Run) -> dict[str, "pa.Array"]:
    import pyarrow as pa

    def fixed(array: np.ndarray) -> "pa.Array":
        nested = pa.array(array.ravel())
        for size in array.shape[:0:-1]:
            nested = pa.FixedSizeListArray.from_arrays(nested, size)
        return nested

    def ragged(counts: np.ndarray, values: "pa.Array") -> "pa.Array":
        return pa.ListArray.from_arrays(np.concatenate([[0], counts.cumsum()]), values)

    rings = ragged(run.ring_counts, ragged(run.ring_sizes, fixed(run.rings)))
    crs = pa.array([placement.crs for placement in run.placements], pa.string())
    y_axis = pa.array(["down" if placement.y_sign > 0 else "up" for placement in run.placements])
    columns = fixed(run.codes), fixed(run.outlines), rings, crs, y_axis
    return dict(zip(exported.COLUMNS, columns, strict=True))
