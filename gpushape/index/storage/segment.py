"""A segment: an immutable run of stored shapes, named by the checksum of its content."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import xxhash
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.errors import StorageError
from gpushape.geometry import Shapes


@dataclass(frozen=True)
class Stored(Columns):
    """What is kept of each shape outside the catalogue."""

    keys: Tensor  # int64 [n]: ascending, never reused; a key ties a row to its catalogue entry
    digests: Tensor  # int64 [n], so that a search checks only the shapes that it reads
    shapes: Shapes

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        return cls(tensors.pop("keys"), tensors.pop("digests"), Shapes(**tensors))

    def tensors(self) -> dict[str, Tensor]:
        return {"keys": self.keys, "digests": self.digests, **vars(self.shapes)}

    def checksum(self) -> str:
        """Covers every byte: keys and codes directly, the rest through the digests."""
        state, tensors = xxhash.xxh3_128(), self.tensors()
        for name in ("keys", "codes", "digests"):
            state.update(tensors[name].contiguous().numpy().data)
        return state.hexdigest()

    def checked(self, keys: np.ndarray, place: str) -> Self:
        """The rows, once it is clear that they are the ones asked for and are whole."""
        if (self.keys.numpy() != keys).any():
            raise damaged(place, "lacks a shape that the catalogue lists")
        if not torch.equal(digest(self.shapes), self.digests):
            raise damaged(place, "has a shape that does not match its checksum")
        return self


class Segment:
    """Stored shapes, which are checked against the segment's name on first use."""

    def __init__(self, name: str, stored: Stored) -> None:
        self.name = name
        self._unchecked = stored

    @cached_property
    def stored(self) -> Stored:
        if self._unchecked.checksum() != self.name:
            raise damaged(f"segment {self.name}", "does not match its checksum")
        return self._unchecked

    def take(self, keys: np.ndarray) -> Stored:
        """The rows with these keys, still to be `checked`. No other shape is touched."""
        rows = self.stored.keys.numpy()[:-1].searchsorted(keys)
        return self.stored.index_select(0, torch.from_numpy(rows))


def digest(shapes: Shapes) -> Tensor:
    rows = np.hstack([shapes.steps.flatten(1).numpy(), shapes.frame.numpy().view(np.int8)])
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))
    return torch.from_numpy(hashes.view(np.int64))


def same_shapes(a: Shapes, b: Shapes) -> np.ndarray:
    """Row by row. The last bits of a frame vary with the device and the batch."""
    first, second = a.frame.numpy(), b.frame.numpy()
    unit = np.hypot(*first[:, 2:].T)[:, None]
    near = np.abs(first - second) <= 1e-4 * unit + 1e-14 * np.abs(first)
    return near.all(axis=1) & (a.steps.numpy() == b.steps.numpy()).all(axis=(1, 2))


def damaged(what: str, why: object) -> StorageError:
    return StorageError(
        f"the index is damaged: {what} {why}. Restore it from a backup, or build it again"
    )
