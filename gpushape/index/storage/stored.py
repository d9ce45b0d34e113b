"""Stored shapes as named NumPy arrays, which is all that upkeep needs to know of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Self

import numpy as np
import xxhash

from gpushape.errors import StorageError

if TYPE_CHECKING:
    from gpushape.geometry import Shapes

Arrays = Mapping[str, np.ndarray]

# Most arrays have a row for each shape. These have one for each of its other rings, for each of
# their points, and for the shape only if it has other rings.
_ROWS_OF = dict.fromkeys(("ring_anchors", "ring_sizes"), "ring") | {"ring_steps": "point"}
_ROWS_OF |= dict.fromkeys(_OUTER := ("outer_codes", "outer_poses", "outer_sizes"), "compound")
_SCANNED = ("keys", "codes", "digests", "poses", "sizes", "rings", "ring_sizes", *_OUTER)
_DENSE = ("steps", "frame", "margin", "pixelated")
_JOINED_ROWS = 1024  # for hashing: few enough to stay in the cache

_FORMAT_1 = {"keys", "digests", "codes", "steps", "frame"}
_FORMAT_2 = _FORMAT_1 | {*_DENSE, "rings", "ring_anchors", "ring_sizes", "ring_steps"}


class Stored:
    """What is kept of some shapes outside the catalogue. docs/index.md lists the arrays."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.keys = arrays["keys"]  # int64 [n]: each ties a row to its catalogue entry

    @classmethod
    def of(cls, keys: np.ndarray, shapes: "Shapes") -> Self:
        from gpushape.index.storage.shapes import arrays_of

        arrays = {"keys": keys, **arrays_of(shapes)}
        return cls(arrays | {"digests": cls(arrays)._digests()})

    @cached_property
    def shapes(self) -> "Shapes":
        """The same memory, as tensors."""
        from gpushape.index.storage.shapes import shapes_of

        return shapes_of(self.arrays)

    @classmethod
    def cat(cls, runs: Sequence[Self]) -> Self:
        """An array that any run lacks is left out."""
        if len(runs) == 1:
            return runs[0]
        names = (name for name in runs[0].arrays if all(name in run.arrays for run in runs))
        return cls({name: np.concatenate([run.arrays[name] for run in runs]) for name in names})

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> Self:
        """A copy of some rows, in any order."""
        chosen = {"shape": rows} | dict.fromkeys(("ring", "point", "compound"), rows[:0])
        if bounds := self._bounds:
            chosen |= {kind: _runs(bounds[kind], rows) for kind in ("ring", "compound")}
            chosen["point"] = _runs(bounds["point"], chosen["ring"])
        named = self.arrays.items()
        return type(self)({n: a.take(chosen[_ROWS_OF.get(n, "shape")], 0) for n, a in named})

    def checksum(self) -> str:
        """Covers every byte: what a scan reads directly, and the rest through the digests."""
        state = xxhash.xxh3_128()
        for name in filter(self.arrays.__contains__, _SCANNED):
            state.update(self.arrays[name].reshape(-1).data)
        return state.hexdigest()

    def as_safetensors(self) -> Iterator[bytes | memoryview]:
        """A file's bytes. The library would copy them twice, and hold the GIL meanwhile."""
        aligned = sorted(self.arrays.items(), key=lambda named: (-named[1].itemsize, named[0]))
        listed, end = {}, 0
        for name, array in aligned:
            kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind}{8 * array.itemsize}"
            offsets = end, (end := end + array.nbytes)
            listed[name] = {"dtype": kind.upper(), "shape": array.shape, "data_offsets": offsets}
        header = json.dumps(listed, separators=(",", ":")).encode()
        header += b" " * (-len(header) % 8)
        yield len(header).to_bytes(8, "little") + header
        yield from (array.ravel().data for _, array in aligned)

    def is_complete(self) -> bool:
        """Whether it has all the arrays of a format, and no others."""
        return set(self.arrays) - {"poses", "sizes", *_OUTER} in (_FORMAT_1, _FORMAT_2)

    def checked(self, keys: np.ndarray, place: str) -> Self:
        """The rows, once it is clear that they are the ones asked for and are whole."""
        if not np.array_equal(self.keys, keys):
            raise damaged(place, "lacks a shape that the catalogue lists")
        if not np.array_equal(self._digests(), self.arrays["digests"]):
            raise damaged(place, "has a shape that does not match its checksum")
        return self

    @cached_property
    def _bounds(self) -> dict[str, np.ndarray]:
        """Where each run of the ragged arrays begins, and lastly the end. Empty if all are."""
        if "rings" not in self.arrays or not len(sizes := self.arrays["ring_sizes"]):
            return {}
        rings = self.arrays["rings"]
        counts = {"ring": rings, "compound": rings > 0, "point": sizes}
        return {kind: np.append(0, each.cumsum(dtype=np.int64)) for kind, each in counts.items()}

    def _digests(self) -> np.ndarray:
        """One for each row, so that a search checks only the shapes that it reads."""
        dense = [self.arrays[name] for name in _DENSE if name in self.arrays]
        columns = [array.reshape(len(self), -1).view(np.int8) for array in dense]
        starts = range(0, len(self), _JOINED_ROWS)
        blocks = (np.hstack([c[start : start + _JOINED_ROWS] for c in columns]) for start in starts)
        rows = chain.from_iterable(blocks)
        hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(self))
        if bounds := self._bounds:
            anchors, steps = self.arrays["ring_anchors"], self.arrays["ring_steps"]
            first, points = bounds["ring"].tolist(), bounds["point"].tolist()
            for row in np.flatnonzero(self.arrays["rings"]).tolist():
                a, b = first[row : row + 2]
                own = anchors[a:b].tobytes() + steps[points[a] : points[b]].tobytes()
                hashes[row] = xxhash.xxh3_64_intdigest(own, int(hashes[row]))
        return hashes.view(np.int64)


def _runs(bounds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The places of all the elements of the chosen runs."""
    counts = bounds[chosen + 1] - bounds[chosen]
    return np.arange(counts.sum()) + (bounds[chosen + 1] - counts.cumsum()).repeat(counts)


def damaged(what: str, why: object) -> StorageError:
    return StorageError(
        f"the index is damaged: {what} {why}. Restore it from a backup, or build it again"
    )
