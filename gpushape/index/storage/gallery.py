"""The shapes of one revision of an index, as tensors: mapped, and kept on a GPU if they fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import tiled
from gpushape.geometry import Shapes
from gpushape.index.storage.records import SegmentRecord
from gpushape.index.storage.segment import Segment, Stored
from gpushape.index.storage.store import Store
from gpushape.methods.fast import Fast

BLOCK_ROWS = 1 << 22  # of codes joined on a GPU: few launches a search, little to reload an add
SMALL_ROWS = 1 << 14  # a smaller segment is merged into a later one

Listing = Sequence[SegmentRecord]
Allowed = np.ndarray | None  # a flag for each key, or None for all


@dataclass(frozen=True)
class KeyedCodes(Columns):
    codes: Tensor  # int8 [n,D]
    keys: Tensor  # int64 [n]


@dataclass
class LiveSegment:
    """A segment, less the shapes that were removed from it."""

    record: SegmentRecord
    segment: Segment

    @cached_property
    def _rows(self) -> np.ndarray | slice:
        removed = np.frombuffer(self.record.removed, np.int64)
        return ~np.isin(self.segment.stored.keys.numpy(), removed) if len(removed) else slice(None)

    def keys(self) -> np.ndarray:
        return self.segment.stored.keys.numpy()[self._rows]

    def codes(self, coder: Fast) -> KeyedCodes:
        return KeyedCodes(self.segment.codes(coder), self.segment.stored.keys)[self._rows]

    def whole(self) -> Stored:
        return self.segment.take(keys := self.keys()).checked(keys, f"segment {self.record.name}")


class Gallery:
    """Takes over whatever `previous` has mapped, checked or uploaded, and is still current."""

    def __init__(
        self, store: Store, listed: Listing, device: torch.device, previous: "Gallery | None" = None
    ) -> None:
        mapped = {s.record.name: s.segment for s in previous.segments} if previous else {}
        self.store, self.records, self.device = store, list(listed), device
        self.segments: list[LiveSegment] = [
            LiveSegment(record, mapped.get(record.name) or store.read(record.name))
            for record in listed
        ]
        self.count = sum(record.live for record in listed)
        self._shards: dict[tuple[int, int], Gallery] = {}
        self._resident: dict[tuple[Any, ...], KeyedCodes] = {
            block: held
            for block, held in (previous._resident if previous else {}).items()
            if set(block[1:]) <= set(listed)
        }

    def shard(self, rank: int, size: int) -> "Gallery":
        """The segments that one of `size` ranks searches."""
        if size > 1 and (rank, size) not in self._shards:
            share = self.records[rank::size]
            self._shards[rank, size] = Gallery(self.store, share, self.device, self)
        return self._shards.get((rank, size), self)

    def read(self, keys: np.ndarray | Tensor, device: torch.device | str | None = None) -> Shapes:
        """The shapes with these keys, in any order. By default they go to the gallery's device."""
        given = keys.cpu().numpy() if isinstance(keys, Tensor) else keys
        wanted, inverse = np.unique(given, return_inverse=True)
        runs = [self.segments[at].segment.take(run) for at, run in by_segment(self.records, wanted)]
        shapes = Stored.cat(runs).checked(wanted, "a segment").shapes if runs else Shapes.of([])
        return (shapes if np.array_equal(given, wanted) else shapes[inverse]).to(
            device or self.device
        )

    def gather(self, keys: Tensor, column: Callable[[Segment], Any]) -> Tensor:
        """One column's rows for ascending keys. They are not checked, so they may only guide."""
        runs = (
            (self.segments[at].segment, run)
            for at, run in by_segment(self.records, keys.cpu().numpy())
        )
        return torch.cat(
            [column(segment).index_select(0, segment.rows(run)) for segment, run in runs]
        ).to(keys.device)

    def keys(self, allowed: Allowed = None) -> np.ndarray:
        keys = np.concatenate([np.empty(0, np.int64), *(s.keys() for s in self.segments)])
        return keys if allowed is None else keys[allowed[keys]]

    def codes(self, coder: Fast, allowed: Allowed = None) -> Iterator[KeyedCodes]:
        """Runs of the live shapes that are allowed."""
        for run in self._runs(coder):
            yield from [run] if allowed is None else _admitted(run, allowed)

    def _runs(self, coder: Fast) -> Iterator[KeyedCodes]:
        blocks = {
            (coder, *(segment.record for segment in block)): block for block in self._blocks()
        }
        self._resident = {name: held for name, held in self._resident.items() if name in blocks}
        for name, block in blocks.items():
            if held := self._resident.get(name) or self._upload(block, coder):
                self._resident = self._resident | {name: held}  # other threads may be reading it
            yield from [held] if held else (segment.codes(coder) for segment in block)

    def _blocks(self) -> Iterator[list[LiveSegment]]:
        """Neighbouring segments. The small ones at the end, which each add changes, stay apart."""
        settled = len(self.records)
        while settled and self.records[settled - 1].rows < SMALL_ROWS:
            settled -= 1
        start = rows = 0
        for end, record in enumerate(self.records, 1):
            rows += record.rows
            if rows >= BLOCK_ROWS or end in (settled, len(self.records)):
                yield self.segments[start:end]
                start, rows = end, 0

    def _upload(self, block: list[LiveSegment], coder: Fast) -> KeyedCodes | None:
        size = sum(s.record.live for s in block) * (block[0].segment.codes(coder).shape[1] + 8)
        if not has_room(self.device, 2 * size):  # joining the pieces copies them once
            return None
        try:
            return KeyedCodes.cat([segment.codes(coder).to(self.device) for segment in block])
        except torch.OutOfMemoryError:
            return None


def by_segment(listed: Listing, keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Cuts ascending keys into the runs that one segment holds, each with the segment's place."""
    edges = [*np.searchsorted(keys, [record.first_key for record in listed]).tolist(), len(keys)]
    for place in range(len(listed)):
        if edges[place] < edges[place + 1]:
            yield place, keys[edges[place] : edges[place + 1]]


def has_room(device: torch.device, size: int) -> bool:
    """Whether to keep this many bytes on the device. The CPU reads the mapped files instead."""
    return device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] // 2


def _admitted(run: KeyedCodes, allowed: np.ndarray) -> Iterator[KeyedCodes]:
    flags = torch.from_numpy(allowed).to(run.device)
    return tiled(lambda t: run[t][flags[run.keys[t]]], len(run), 2 * run.codes.shape[1], run.device)
