"""Writes an index's content to a file that needs no gpushape to read, in flat memory."""

import json
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from gpushape.errors import InputError, StorageError
from gpushape.geometry import unpack
from gpushape.index.catalogue import MEASURES
from gpushape.index.results import entries_of, fields_of
from gpushape.index.segment import Columns
from gpushape.index.snapshot import Snapshot

_RUN_ROWS = 4096


def export(snapshot: Snapshot, path: Path, keys: np.ndarray) -> None:
    """The file appears whole or not at all."""
    write = {".jsonl": _write_jsonl, ".npz": _write_npz}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"cannot export to {path}: the name must end in .npz or .jsonl")
    if len(keys) == 0:
        raise InputError("there is no shape to export")
    partial = path.with_name(f".{path.name}.partial")
    try:
        write(snapshot, partial, np.split(keys, range(_RUN_ROWS, len(keys), _RUN_ROWS)))
        partial.replace(path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def outlines_of(columns: Columns) -> torch.Tensor:
    return unpack(torch.from_numpy(columns.steps), torch.from_numpy(columns.frame))


def _write_jsonl(snapshot: Snapshot, path: Path, runs: list[np.ndarray]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for keys in runs:
            columns = snapshot.gallery.read(keys)
            entries = entries_of(snapshot.catalogue, keys)
            for entry, outline, code in zip(
                entries, outlines_of(columns), columns.codes, strict=True
            ):
                row = {"id": entry[0], "metadata": fields_of(entry), "code": code.tolist()}
                print(json.dumps(row | {"outline": outline.tolist()}), file=file)


def _write_npz(snapshot: Snapshot, path: Path, runs: list[np.ndarray]) -> None:
    catalogue, gallery = snapshot.catalogue, snapshot.gallery
    [(texts, width)] = catalogue.run("SELECT max(typeof(id) = 'text'), max(length(id)) FROM items")
    id_type = f"U{max(width, 1)}" if texts else "int64"
    record = [(name, "float64") for name in MEASURES]

    def measures() -> Iterator[np.ndarray]:
        for keys in runs:
            yield np.array([entry[2:] for entry in entries_of(catalogue, keys)], record)

    arrays = {
        "ids": (np.array(snapshot.ids(keys), id_type) for keys in runs),
        "outlines": (outlines_of(gallery.read(keys)).numpy() for keys in runs),
        "codes": (gallery.read(keys).codes for keys in runs),
        "measures": measures(),
    }
    with zipfile.ZipFile(path, "w") as archive:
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
