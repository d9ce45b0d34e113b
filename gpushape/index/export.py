"""Writes an index's content to a file that needs no gpushape to read, in flat memory."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gpushape.errors import InputError
from gpushape.index.storage.records import MEASURES
from gpushape.index.storage.snapshot import Snapshot
from gpushape.outputs import PathLike, atomic_write, check_output

_RUN_ROWS = 4096


def export(snapshot: Snapshot, path: PathLike, keys: np.ndarray) -> None:
    suffix = Path(path).suffix.lower()
    target = check_output(path, ".npz", ".jsonl", inputs=snapshot.catalogue.paths_ending(suffix))
    if len(keys) == 0:
        raise InputError("there is no shape to export")
    with atomic_write(target) as file:
        write = _write_npz if suffix == ".npz" else _write_jsonl
        write(snapshot, file, np.split(keys, range(_RUN_ROWS, len(keys), _RUN_ROWS)))


def _write_jsonl(snapshot: Snapshot, file: BinaryIO, runs: list[np.ndarray]) -> None:
    catalogue, gallery = snapshot
    for keys in runs:
        outlines, codes = gallery.read(keys, "cpu").outlines(), gallery.codes_of(keys).cpu()
        for record, outline, code in zip(catalogue.shapes(keys), outlines, codes, strict=True):
            row = {"id": record.id, "metadata": record.fields(), "code": code.tolist()}
            file.write(json.dumps(row | {"outline": outline.tolist()}).encode() + b"\n")


def _write_npz(snapshot: Snapshot, file: BinaryIO, runs: list[np.ndarray]) -> None:
    catalogue, gallery = snapshot
    id_type = f"U{max(catalogue.longest_id(), 1)}" if str in catalogue.id_kinds() else "int64"
    record = [(name, "float64") for name in MEASURES]

    def measures() -> Iterator[np.ndarray]:
        for keys in runs:
            yield np.array([shape[4:] for shape in catalogue.shapes(keys)], record)

    arrays = {
        "ids": (np.array(catalogue.ids(keys), id_type) for keys in runs),
        "outlines": (gallery.read(keys, "cpu").outlines().numpy() for keys in runs),
        "codes": (gallery.codes_of(keys).cpu().numpy() for keys in runs),
        "measures": measures(),
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, pieces in arrays.items():
            _write_array(archive, name, sum(map(len, runs)), pieces)


def _write_array(
    archive: zipfile.ZipFile, name: str, count: int, pieces: Iterable[np.ndarray]
) -> None:
    rest = iter(pieces)
    first = next(rest)
    header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count, *first.shape[1:])})
        for piece in chain([first], rest):
            file.write(piece.tobytes())
