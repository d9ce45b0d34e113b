"""Writes an index's content to a file that needs no gpushape to read, in flat memory."""

import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.storage.records import MEASURES
from gpushape.index.storage.snapshot import Snapshot
from gpushape.methods.fast import Fast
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
    catalogue, gallery, model = snapshot
    for keys in runs:
        shapes = gallery.read(keys, "cpu")
        columns = catalogue.shapes(keys), shapes.rings(), Fast(model.embedding).codes(shapes)
        for record, (outline, *others), code in zip(*columns, strict=True):
            row = {"id": record.id, "metadata": record.fields(), "code": code.tolist()}
            row |= {"outline": outline.tolist(), "rings": [ring.tolist() for ring in others]}
            file.write(json.dumps(row).encode() + b"\n")


def _write_npz(snapshot: Snapshot, file: BinaryIO, runs: list[np.ndarray]) -> None:
    catalogue, gallery, model = snapshot
    id_type = f"U{max(catalogue.longest_id(), 1)}" if str in catalogue.id_kinds() else "int64"
    record = [(name, "float64") for name in MEASURES]

    def measures() -> Iterator[np.ndarray]:
        for keys in runs:
            yield np.array([shape[4:] for shape in catalogue.shapes(keys)], record)

    def column(of: Callable[[Shapes], Tensor]) -> Iterator[np.ndarray]:
        return (of(gallery.read(keys, "cpu")).numpy() for keys in runs)

    count = sum(map(len, runs))
    rings = [
        (s.others.counts, s.others.values.steps.counts)
        for s in (gallery.read(keys, "cpu") for keys in runs)
    ]
    counts, sizes = (torch.cat(parts).long().numpy() for parts in zip(*rings, strict=True))
    arrays: dict[str, tuple[int, Iterable[np.ndarray]]] = {
        "ids": (count, (np.array(catalogue.ids(keys), id_type) for keys in runs)),
        "outlines": (count, column(Shapes.outlines)),
        "codes": (count, column(Fast(model.embedding).codes)),
        "measures": (count, measures()),
        "ring_counts": (count, [counts]),
        "ring_sizes": (len(sizes), [sizes]),
        "rings": (int(sizes.sum()), column(lambda s: s.polygons().values.values)),
    }
    with zipfile.ZipFile(file, "w") as archive:
        for name, (length, pieces) in arrays.items():
            _write_array(archive, name, length, pieces)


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
