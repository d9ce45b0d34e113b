"""An index's content as a table, or as a file that needs no gpushape to read, in flat memory."""

import csv
import io
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, Self

import numpy as np

from gpushape.errors import InputError
from gpushape.index.storage.records import MEASURES, ShapeRecord
from gpushape.index.storage.snapshot import Snapshot
from gpushape.io.fields import table_fields
from gpushape.io.placement import Placement
from gpushape.io.readers import exported
from gpushape.methods.fast import Fast
from gpushape.outputs import PathLike, atomic_write, check_output
from gpushape.tables import Fields, Table, as_arrow, kinds_in, spreadsheet_row

if TYPE_CHECKING:
    import pyarrow as pa

_RUN_ROWS = 4096


class _Run(NamedTuple):
    """Some shapes, with their rings in the coordinates of their sources."""

    records: list[ShapeRecord]
    codes: np.ndarray  # int8 [n,D]
    outlines: np.ndarray  # float64 [n,200,2]
    ring_counts: np.ndarray  # int64 [n]: the other rings of each shape
    ring_sizes: np.ndarray  # int64 [r]
    rings: np.ndarray  # float64 [v,2]

    def restored(self) -> Self:
        """Undoes, in place, what reading did to maps: the projection, and the flip of y."""
        ends = np.concatenate([[0], self.ring_sizes.cumsum()])[self.ring_counts.cumsum()]
        shapes = zip(self.records, self.outlines, np.split(self.rings, ends[:-1]), strict=True)
        for record, outline, rings in shapes:
            if (placement := record.placement()) != Placement():
                points = placement.restore(np.concatenate([outline, rings]))
                outline[:], rings[:] = np.split(points, [len(outline)])
        return self


class Content(NamedTuple):
    """The chosen shapes of a snapshot, and the fields that a table shows of them."""

    snapshot: Snapshot
    keys: np.ndarray
    fields: Fields

    def to_arrow(self) -> "pa.Table":
        import pyarrow as pa

        return pa.concat_tables(self._tables())

    def export(self, path: PathLike) -> None:
        suffix = Path(path).suffix.lower()
        inputs = self.snapshot.catalogue.paths_ending(suffix)
        target = check_output(path, ".parquet", ".csv", ".npz", ".jsonl", inputs=inputs)
        if self.fields is not None and suffix not in (".parquet", ".csv"):
            raise InputError("fields can be chosen for .parquet and .csv files only")
        if len(self.keys) == 0:
            raise InputError("there is no shape to export")
        with atomic_write(target) as file:
            match suffix:
                case ".parquet":
                    self._write_parquet(file)
                case ".csv":
                    self._write_csv(file)
                case ".jsonl":
                    self._write_jsonl(file)
                case ".npz":
                    self._write_npz(file, target.parent)

    def _write_parquet(self, file: BinaryIO) -> None:
        import pyarrow.parquet as pq

        def with_geometry(table: "pa.Table", run: _Run) -> "pa.Table":
            for name, column in _geometry(run).items():
                table = table.append_column(name, column)
            return table

        groups = map(with_geometry, self._tables(*exported.COLUMNS), self._runs())
        first = next(groups)
        with pq.ParquetWriter(file, first.schema) as writer:
            for group in chain([first], groups):
                writer.write_table(group)

    def _write_csv(self, file: BinaryIO) -> None:
        names = list(kinds_in(self._chunks()))
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(spreadsheet_row(names))
        for chunk in self._chunks():
            absent = [None] * len(chunk["id"])
            rows = zip(*(chunk.get(name, absent) for name in names), strict=True)
            writer.writerows(map(spreadsheet_row, rows))
        text.detach()

    def _write_jsonl(self, file: BinaryIO) -> None:
        for run in self._runs():
            rings = iter(np.split(run.rings, run.ring_sizes.cumsum()))
            for record, code, outline, count in zip(*run[:4], strict=True):
                row = {"id": record.id, "metadata": record.fields(), "code": code.tolist()}
                row["outline"] = outline.tolist()
                row["rings"] = [next(rings).tolist() for _ in range(count)]
                if crs := record.placement().crs:
                    row["crs"] = crs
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
            for records, *arrays in self._runs():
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

    def _tables(self, *reserved: str) -> Iterator["pa.Table"]:
        kinds = kinds_in(self._chunks(*reserved))
        return (as_arrow(chunk, kinds) for chunk in self._chunks(*reserved))

    def _chunks(self, *reserved: str) -> Iterator[dict[str, Any]]:
        for keys in self._cut():
            records = self.snapshot.catalogue.shapes(keys)
            details = [table_fields(record.id, record.fields()) for record in records]
            table = Table({"id": [record.id for record in records]}, {"": details})
            yield table.flat(self.fields, reserved)

    def _runs(self) -> Iterator[_Run]:
        catalogue, gallery, model = self.snapshot
        for keys in self._cut():
            shapes = gallery.read(keys, "cpu")
            others = shapes.polygons()
            rings = others.counts, others.values.counts, others.values.values
            tensors = Fast(model.embedding).codes(shapes), shapes.outlines(), *rings
            yield _Run(catalogue.shapes(keys), *(tensor.numpy() for tensor in tensors)).restored()

    def _cut(self) -> list[np.ndarray]:
        return np.split(self.keys, range(_RUN_ROWS, len(self.keys), _RUN_ROWS))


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
    placements = [record.placement() for record in run.records]
    crs = pa.array([placement.crs for placement in placements], pa.string())
    y_axis = pa.array(["down" if placement.y_sign > 0 else "up" for placement in placements])
    columns = fixed(run.codes), fixed(run.outlines), rings, crs, y_axis
    return dict(zip(exported.COLUMNS, columns, strict=True))
