"""A segment: an immutable run of stored shapes, named by the checksum of its content."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import xxhash
from torch import Tensor

from gpushape.errors import StorageError
from gpushape.geometry import POINTS, Outlines


def digest(steps: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """One checksum per outline, so that a search checks only the outlines that it reads."""
    rows = np.hstack([steps.reshape(-1, steps.shape[1] * 2), frame.view(np.int8)])
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows)).view(np.int64)


@dataclass(frozen=True)
class Columns:
    """What is stored of each shape outside the catalogue."""

    keys: np.ndarray  # int64 [n]: ascending, never reused; a key ties a row to its catalogue entry
    codes: np.ndarray  # int8 [n, D]
    steps: np.ndarray  # int8 [n, 200, 2]
    frame: np.ndarray  # float64 [n, 4]
    digests: np.ndarray  # int64 [n], of steps and frame

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Self:
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @classmethod
    def of(cls, outlines: Outlines, codes: Tensor | None = None) -> Self:
        steps, frame = (tensor.contiguous().cpu().numpy() for tensor in outlines)
        keys = np.zeros(len(steps), np.int64)
        return cls(
            keys, keys if codes is None else codes.cpu().numpy(), steps, frame, digest(steps, frame)
        )

    @classmethod
    def none(cls) -> Self:
        keys, codes = np.empty(0, np.int64), np.empty((0, 0), np.int8)
        return cls(keys, codes, np.empty((0, POINTS, 2), np.int8), np.empty((0, 4)), keys)

    def same_outlines(self, other: Self) -> np.ndarray:
        """Row by row. The last bits of a frame vary with the device and the batch."""
        unit = np.hypot(*self.frame[:, 2:].T)[:, None]
        near = np.abs(self.frame - other.frame) <= 1e-4 * unit + 1e-14 * np.abs(self.frame)
        return near.all(axis=1) & (self.steps == other.steps).all(axis=(1, 2))

    def checksum(self) -> str:
        """Covers every byte: keys and codes directly, outlines through their digests."""
        state = xxhash.xxh3_128()
        for column in (self.keys, self.codes, self.digests):
            state.update(np.ascontiguousarray(column).data)
        return state.hexdigest()


def damaged(what: str, why: object) -> StorageError:
    return StorageError(
        f"the index is damaged: {what} {why}. Restore it from a backup, or build it again"
    )


class Segment:
    """Stored columns, which are checked against the segment's name on first use."""

    def __init__(self, name: str, columns: Columns) -> None:
        self.name = name
        self._unchecked = columns

    @cached_property
    def _columns(self) -> Columns:
        if self._unchecked.checksum() != self.name:
            raise damaged(f"segment {self.name}", "does not match its checksum")
        return self._unchecked

    @property
    def keys(self) -> np.ndarray:
        return self._columns.keys

    @property
    def codes(self) -> np.ndarray:
        return self._columns.codes

    def take(self, keys: np.ndarray) -> Columns:
        """The rows with these keys, still to be `checked`. No other outline is touched."""
        return self._columns[self.keys[:-1].searchsorted(keys)]


def checked(rows: Columns, keys: np.ndarray, place: str) -> Columns:
    """The rows, once it is clear that they are the ones asked for and are whole."""
    if (rows.keys != keys).any():
        raise damaged(place, "lacks a shape that the catalogue lists")
    if (digest(rows.steps, rows.frame) != rows.digests).any():
        raise damaged(place, "has an outline that does not match its checksum")
    return rows
