"""A segment: an immutable run of stored shapes, named by the checksum of its content."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
import xxhash
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import Ragged
from gpushape.errors import StorageError
from gpushape.geometry import Shapes
from gpushape.geometry.margin import BINS, SPANS
from gpushape.geometry.rings import Rings
from gpushape.geometry.shapes import Codes
from gpushape.methods.fast import Fast

_CODES = ("codes", "poses", "sizes")
_OUTER_CODES = tuple(f"outer_{name}" for name in _CODES)
_SCANNED = ("keys", "codes", "digests", "poses", "sizes", "rings", "ring_sizes", *_OUTER_CODES)


@dataclass(frozen=True)
class Stored(Columns):
    """What is kept of each shape outside the catalogue."""

    keys: Tensor  # int64 [n]: ascending, never reused; a key ties a row to its catalogue entry
    digests: Tensor  # int64 [n], so that a search checks only the shapes that it reads
    shapes: Shapes

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> Self:
        def codes(prefix: str) -> Codes:
            return Codes(tensors[f"{prefix}codes"], *(tensors.get(prefix + n) for n in _CODES[1:]))

        shapes = replace(Shapes.of_outlines(tensors["steps"], tensors["frame"]), codes=codes(""))
        if "margin" in tensors:  # format 2
            counts, steps = tensors["rings"], Ragged(tensors["ring_sizes"], tensors["ring_steps"])
            others = Ragged(counts, Rings(tensors["ring_anchors"], steps))
            outer = (
                Ragged(counts.clamp(max=1), codes("outer_")) if "outer_codes" in tensors else None
            )
            own = others, tensors["pixelated"], tensors["margin"], shapes.codes, outer
            shapes = Shapes(shapes.steps, shapes.frame, *own)
        return cls(tensors["keys"], tensors["digests"], shapes)

    def tensors(self) -> dict[str, Tensor]:
        shapes, rings = self.shapes, self.shapes.others.values
        named = {"keys": self.keys, "digests": self.digests}
        named |= {"steps": shapes.steps, "frame": shapes.frame}
        outer = shapes.outer_codes.values if shapes.outer_codes is not None else None
        for prefix, codes in (("", shapes.codes), ("outer_", outer)):
            columns = zip(_CODES, vars(codes).values(), strict=True) if codes is not None else ()
            named |= {prefix + name: column for name, column in columns if column is not None}
        if shapes.margin is not None:
            named |= {"margin": shapes.margin, "pixelated": shapes.pixelated}
            named |= {"rings": shapes.others.counts, "ring_anchors": rings.anchors}
            named |= {"ring_sizes": rings.steps.counts, "ring_steps": rings.steps.values}
        return named

    def checksum(self) -> str:
        """Covers every byte: what a scan reads directly, and the rest through the digests."""
        state, tensors = xxhash.xxh3_128(), self.tensors()
        for name in filter(tensors.__contains__, _SCANNED):
            state.update(tensors[name].contiguous().numpy().reshape(-1).data)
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
        self._coded: tuple[Fast, Tensor] | None = None

    @cached_property
    def stored(self) -> Stored:
        if self._unchecked.checksum() != self.name:
            raise damaged(f"segment {self.name}", "does not match its checksum")
        return self._unchecked

    def checked(self) -> Stored:
        return self.stored.checked(self.stored.keys.numpy(), f"segment {self.name}")

    def codes(self, coder: Fast) -> Tensor:
        """The latest are kept: they may be joined from columns or, in format 1, computed."""
        if (latest := self._coded) is None or latest[0] != coder:
            cued = coder.invariance.upright or coder.invariance.same_size
            stored = self.checked() if cued and not coder.embedding.blend else self.stored
            latest = self._coded = coder, coder.codes(stored.shapes)
        return latest[1]

    def rows(self, keys: np.ndarray) -> Tensor:
        return torch.from_numpy(self.stored.keys.numpy()[:-1].searchsorted(keys))

    def take(self, keys: np.ndarray) -> Stored:
        """The rows with these keys, still to be `checked`. No other shape is touched."""
        return self.stored.index_select(0, self.rows(keys))


def in_format(shapes: Shapes, format: int) -> Shapes:
    """Format 1 keeps the main ring alone. In format 2, a margin that is not known is zeros."""
    if format == 1:
        return replace(Shapes.of_outlines(shapes.steps, shapes.frame), codes=shapes.codes)
    if shapes.margin is None:
        return replace(shapes, margin=shapes.steps.new_zeros(len(shapes), len(SPANS) * BINS))
    return shapes


def digest(shapes: Shapes) -> Tensor:
    dense = [shapes.steps.flatten(1), shapes.frame]
    dense += [] if shapes.margin is None else [shapes.margin, shapes.pixelated[:, None]]
    rows = np.hstack([column.numpy().view(np.int8) for column in dense])
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(rows))
    if len(rings := shapes.others.values):
        anchors, steps = rings.anchors.numpy(), rings.steps.values.numpy()
        first, points = shapes.others.bounds().tolist(), rings.steps.bounds().tolist()
        for row in np.flatnonzero(shapes.others.counts.numpy()).tolist():
            a, b = first[row : row + 2]
            own = anchors[a:b].tobytes() + steps[points[a] : points[b]].tobytes()
            hashes[row] = xxhash.xxh3_64_intdigest(own, int(hashes[row]))
    return torch.from_numpy(hashes.view(np.int64))


def same_outlines(a: Shapes, b: Shapes) -> np.ndarray:
    """Row by row. The last bits of a frame vary with the device and the batch."""
    first, second = a.frame.numpy(), b.frame.numpy()
    unit = np.hypot(*first[:, 2:].T)[:, None]
    near = np.abs(first - second) <= 1e-4 * unit + 1e-14 * np.abs(first)
    return near.all(axis=1) & (a.steps.numpy() == b.steps.numpy()).all(axis=(1, 2))


def damaged(what: str, why: object) -> StorageError:
    return StorageError(
        f"the index is damaged: {what} {why}. Restore it from a backup, or build it again"
    )
