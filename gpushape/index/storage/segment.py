"""A segment: an immutable run of stored shapes, named by the checksum of its content."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpushape.index.storage.records import SegmentRecord
from gpushape.index.storage.stored import Stored, damaged

if TYPE_CHECKING:
    from torch import Tensor

    from gpushape.methods.fast import Fast

SMALL_ROWS = 1 << 14  # a smaller segment is merged into a later one

Listing = Sequence[SegmentRecord]


class Segment:
    """Stored shapes, which are checked against the segment's name on first use."""

    def __init__(self, name: str, stored: Stored) -> None:
        self.name = name
        self._unchecked = stored
        self._coded: tuple[Fast, Tensor] | None = None

    @cached_property
    def stored(self) -> Stored:
        if not self._unchecked.is_complete() or self._unchecked.checksum() != self.name:
            raise damaged(f"segment {self.name}", "does not match its checksum")
        return self._unchecked

    def checked(self) -> Stored:
        return self.stored.checked(self.stored.keys, f"segment {self.name}")

    def codes(self, coder: "Fast") -> "Tensor":
        """The latest are kept: they may be joined from columns or, in format 1, computed."""
        if (latest := self._coded) is None or latest[0] != coder:
            cued = coder.invariance.upright or coder.invariance.same_size
            stored = self.checked() if cued and not coder.embedding.blend else self.stored
            latest = self._coded = coder, coder.codes(stored.shapes)
        return latest[1]

    def rows(self, keys: np.ndarray) -> np.ndarray:
        """A key that it lacks gets another's row."""
        own = self.stored.keys
        if own[-1] - own[0] == len(own) - 1:  # no gaps, as is usual
            return (keys - own[0]).clip(0, len(own) - 1)
        return own[:-1].searchsorted(keys)

    def take(self, keys: np.ndarray) -> Stored:
        """The rows with these keys, still to be `checked`. No other shape is touched."""
        return self.stored.take(self.rows(keys))


@dataclass
class LiveSegment:
    """A segment, less the shapes that were removed from it."""

    record: SegmentRecord
    segment: Segment

    @cached_property
    def rows(self) -> np.ndarray | slice:
        removed = np.frombuffer(self.record.removed, np.int64)
        return ~np.isin(self.segment.stored.keys, removed) if len(removed) else slice(None)

    def keys(self) -> np.ndarray:
        return self.segment.stored.keys[self.rows]

    def whole(self) -> Stored:
        if not self.record.removed:
            return self.segment.checked()
        return self.segment.take(keys := self.keys()).checked(keys, f"segment {self.record.name}")


def by_segment(listed: Listing, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Cuts ascending keys into the runs that one segment holds, each with the segment's place."""
    edges = [*np.searchsorted(keys, [record.first_key for record in listed]).tolist(), len(keys)]
    for place in range(len(listed)):
        if edges[place] < edges[place + 1]:
            yield place, keys[edges[place] : edges[place + 1]]
