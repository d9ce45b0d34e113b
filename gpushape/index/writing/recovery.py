"""Reads files again for what format 1 did not keep of their shapes: other rings, and the margin.

It kept no reading options either. Each choice is tried until a file gives back one of its shapes:
the same id, with the very same main ring. It projected longitude and latitude around other centres,
so of those rings only the area is the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import PurePath
from typing import Any, get_args

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.index.storage.records import FileRecord, Id
from gpushape.index.storage.shapes import same_outlines
from gpushape.index.storage.store import Store
from gpushape.index.writing.rows import measures_of
from gpushape.io import Entry, discover, pieces, stream
from gpushape.io.names import suffix_of
from gpushape.io.placement import Placed
from gpushape.options import Foreground, Objects, ReadOptions

_AREA_SLACK = 0.03  # 200 points cut the corners of a coast, and not the same ones
_OBJECTS: tuple[Objects, ...] = ("auto", "each", "labels", "largest")
CHOICES = (
    *(ReadOptions(tone, objects, 0) for tone, objects in product(get_args(Foreground), _OBJECTS)),
    ReadOptions(y_axis="down"),
    ReadOptions(y_axis="up"),
)


def recovered(
    store: Store, shapes: Shapes, rows: np.ndarray, keys: np.ndarray
) -> tuple[Shapes, np.ndarray, int]:
    """Completes these rows. Also returns the key and measures of each that was read again, and
    how many of the others had holes or parts."""
    with store.transaction() as catalogue:
        records = dict(zip(rows.tolist(), catalogue.shapes(keys), strict=True))
        files = catalogue.files_numbered(list({r.source for r in records.values() if r.source}))
    wanted = {record.id: row for row, record in records.items() if record.source}
    entries = list(_entries(files, wanted))
    found: list[Shapes] = []
    places, measures = np.arange(len(shapes)), [np.empty((0, 6))]
    for options in CHOICES:
        answered = set()
        for batch in stream(entries, options):
            known = [n for n, id_ in enumerate(batch.ids) if id_ in wanted]
            at, contours = (
                np.array([wanted[batch.ids[n]] for n in known], int),
                batch.contours[known],
            )
            stored, again = shapes[at], Shapes.of(contours)
            projected = np.array([_is_projected(batch.metadata[n]) for n in known], bool)
            same = same_outlines(stored, again) | (projected & _same_areas(stored, again))
            places[at[same]] = len(shapes) + sum(map(len, found)) + np.arange(same.sum())
            found.append(again[same])
            own = [records.pop(row) for row in at[same].tolist()]
            measures.append(np.column_stack([[r.key for r in own], measures_of(contours[same])]))
            answered |= {files[record.source].name for record in own if record.source}
            for record in own:
                del wanted[record.id]
        entries = [entry for entry in entries if entry.name not in answered]

    pixelated = shapes.pixelated.clone()  # a mask's area is a count
    pixelated[list(records)] |= pixelated.new_tensor([r.area % 1 == 0 for r in records.values()])
    whole = Shapes.cat([replace(shapes, pixelated=pixelated), *found])[places]
    return whole, np.concatenate(measures), sum(r.holes + r.parts > 1 for r in records.values())


def _is_projected(metadata: dict[str, Any]) -> bool:
    return isinstance(metadata, Placed) and metadata.placement.centre is not None


def _same_areas(a: Shapes, b: Shapes) -> np.ndarray:
    first, second = (shapely.area(shapely.polygons(s.outlines().numpy())) for s in (a, b))
    return np.isclose(first, second, rtol=_AREA_SLACK, atol=0)


def _entries(files: dict[int, FileRecord], ids: Iterable[Id]) -> Iterator[Entry]:
    """The files that are still there, under their stored names. Of a stack, the pieces needed."""
    by_path = defaultdict(list)
    rows: dict[str, list[int]] = defaultdict(list)
    for file in files.values():
        by_path[file.path].append(file)
    for id_ in map(str, ids):
        for name, _, row in (id_.rpartition("#"), id_.rpartition("#")[0].rpartition("#")):
            rows[name] += [int(row)] if row.isdecimal() else []
    for path, own in by_path.items():
        try:
            present = {entry.name: entry for entry in discover(path) if isinstance(entry, Entry)}
        except InputError:
            continue
        for file in own:
            inside = file.place.partition(f"{PurePath(path).name}/")[2]  # of an archive in a folder
            names = file.place, inside, file.place.rpartition("/")[2]
            if entry := next(filter(None, map(present.get, names)), None):
                needed, entry = set(rows[file.name]), entry._replace(name=file.name)
                cut = pieces(entry) if suffix_of(entry.name) == "npy" else [entry]
                yield from (p for p in cut if not p.rows or not needed.isdisjoint(p.rows))
