"""The shapes of one revision of an index, as tensors: mapped, and kept on a GPU if they fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.tiling import tiled
from gpushape.index.storage.records import SegmentRecord
from gpushape.index.storage.segment import Columns, Segment, checked
from gpushape.index.storage.store import Store

BLOCK_ROWS = 1 << 22  # of codes joined on a GPU: few launches a search, little to reload an add
SMALL_ROWS = 1 << 14  # a smaller segment is merged into a later one


def by_segment(
    listed: Sequence[SegmentRecord], keys: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Cuts ascending keys into the runs that one segment holds, each with the segment's place."""
    edges = [*np.searchsorted(keys, [record.first_key for record in listed]).tolist(), len(keys)]
    for place in range(len(listed)):
        if edges[place] < edges[place + 1]:
            yield place, keys[edges[place] : edges[place + 1]]


@dataclass
class Part:
    record: SegmentRecord
    segment: Segment

    @cached_property
    def _live(self) -> np.ndarray | slice:
        if not self.record.removed:
            return slice(None)
        return ~np.isin(self.segment.keys, np.frombuffer(self.record.removed, np.int64))

    def keys(self) -> np.ndarray:
        return self.segment.keys[self._live]

    def codes(self) -> tuple[Tensor, Tensor]:
        return torch.from_numpy(self.segment.codes[self._live]), torch.from_numpy(self.keys())

    def columns(self) -> Columns:
        keys = self.keys()
        return checked(self.segment.take(keys), keys, f"segment {self.record.name}")


def has_room(device: torch.device, size: int) -> bool:
    """Whether to keep this many bytes on the device. The CPU reads the mapped files instead."""
    return device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] // 2


class Gallery:
    """Takes over whatever `previous` has mapped, checked or uploaded, and is still current."""

    def __init__(
        self,
        store: Store,
        listed: Sequence[SegmentRecord],
        device: torch.device,
        previous: "Gallery | None" = None,
    ) -> None:
        mapped = {part.record.name: part.segment for part in previous.parts} if previous else {}
        self.records = list(listed)
        self.parts: list[Part] = [Part(r, mapped.get(r.name) or store.read(r.name)) for r in listed]
        self.store = store
        self.device = device
        self.count = sum(record.live for record in listed)
        self._shards: dict[tuple[int, int], Gallery] = {}
        self._resident: dict[tuple[SegmentRecord, ...], tuple[Tensor, Tensor]] = {
            block: tensors
            for block, tensors in (previous._resident if previous else {}).items()
            if set(block) <= set(listed)
        }

    def shard(self, rank: int, size: int) -> "Gallery":
        """The segments that one of `size` ranks searches."""
        if size > 1 and (rank, size) not in self._shards:
            share = self.records[rank::size]
            self._shards[rank, size] = Gallery(self.store, share, self.device, self)
        return self._shards.get((rank, size), self)

    def read(self, keys: np.ndarray) -> Columns:
        """The rows with these keys, in any order."""
        wanted, inverse = np.unique(keys, return_inverse=True)
        runs = [self.parts[at].segment.take(run) for at, run in by_segment(self.records, wanted)]
        return checked(Columns.cat(runs), wanted, "a segment")[inverse] if runs else Columns.none()

    def steps(self, keys: Tensor) -> Tensor:
        return torch.from_numpy(self.read(keys.cpu().numpy()).steps).to(self.device)

    def keys(self, allowed: Tensor | None = None) -> np.ndarray:
        keys = np.concatenate([np.empty(0, np.int64), *(part.keys() for part in self.parts)])
        return keys if allowed is None else keys[allowed.numpy()[keys]]

    def codes(self, allowed: Tensor | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Runs of (codes [n,D], keys [n]) over the live shapes that `allowed[key]` admits."""
        for codes, keys in self._runs():
            if allowed is None:
                yield codes, keys
            else:
                admit = partial(_admit, codes, keys, allowed.to(keys.device))
                yield from tiled(admit, len(keys), 2 * codes.shape[1], keys.device)

    def _runs(self) -> Iterator[tuple[Tensor, Tensor]]:
        blocks = {tuple(part.record for part in block): block for block in self._blocks()}
        self._resident = {name: held for name, held in self._resident.items() if name in blocks}
        for name, block in blocks.items():
            if held := self._resident.get(name) or self._upload(block):
                self._resident = self._resident | {name: held}  # other threads may be reading it
                yield held
            else:
                yield from (part.codes() for part in block)

    def _blocks(self) -> Iterator[list[Part]]:
        """Neighbouring segments. The small ones at the end, which each add changes, stay apart."""
        settled = len(self.parts)
        while settled and self.records[settled - 1].rows < SMALL_ROWS:
            settled -= 1
        start = rows = 0
        for end, record in enumerate(self.records, 1):
            rows += record.rows
            if rows >= BLOCK_ROWS or end in (settled, len(self.parts)):
                yield self.parts[start:end]
                start, rows = end, 0

    def _upload(self, block: list[Part]) -> tuple[Tensor, Tensor] | None:
        size = sum(part.record.live for part in block) * (block[0].segment.codes.shape[1] + 8)
        if not has_room(self.device, 2 * size):  # joining the pieces copies them once
            return None
        try:
            pieces = [[tensor.to(self.device) for tensor in part.codes()] for part in block]
            codes, keys = map(torch.cat, zip(*pieces, strict=True))
        except torch.OutOfMemoryError:
            return None
        return codes, keys


def _admit(codes: Tensor, keys: Tensor, allowed: Tensor, rows: slice) -> tuple[Tensor, Tensor]:
    chosen = allowed[keys[rows]].nonzero()[:, 0]
    return codes[rows][chosen], keys[rows][chosen]
