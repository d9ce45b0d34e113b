"""The shapes of one revision of an index, as tensors: mapped, and kept on a GPU if they fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import tiled
from gpushape.geometry import Shapes
from gpushape.index.storage.revision import Allowed as Allowed
from gpushape.index.storage.revision import Segments
from gpushape.index.storage.segment import SMALL_ROWS, Listing, LiveSegment, Segment, by_segment
from gpushape.index.storage.store import Store
from gpushape.methods.fast import Fast

BLOCK_ROWS = 1 << 22  # of codes joined on a GPU: few launches a search, little to reload an add


@dataclass(frozen=True)
class KeyedCodes(Columns):
    codes: Tensor  # int8 [n,D]
    keys: Tensor  # int64 [n]


class Gallery(Segments):
    """Takes over whatever `previous` has mapped, checked or uploaded, and is still current."""

    def __init__(
        self, store: Store, listed: Listing, device: torch.device, previous: "Gallery | None" = None
    ) -> None:
        super().__init__(store, listed, previous)
        self.device = device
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
        shapes = self.shapes(keys.cpu().numpy() if isinstance(keys, Tensor) else keys)
        target = torch.device(device or self.device)
        return shapes if target.type == "cpu" else shapes.to(target)

    def gather(self, keys: Tensor, column: Callable[[Segment], Any]) -> Tensor:
        """One column's rows for ascending keys. They are not checked, so they may only guide."""
        runs = list(by_segment(self.records, keys.cpu().numpy()))
        like = column(self.segments[runs[0][0]].segment)
        gathered = like.new_empty(len(keys), *like.shape[1:])
        for (at, run), out in zip(runs, gathered.split([len(r) for _, r in runs]), strict=True):
            segment = self.segments[at].segment
            torch.index_select(column(segment), 0, torch.from_numpy(segment.rows(run)), out=out)
        return gathered.to(keys.device)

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
            yield from [held] if held else (_keyed(live, coder) for live in block)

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
            return KeyedCodes.cat([_keyed(live, coder).to(self.device) for live in block])
        except torch.OutOfMemoryError:
            return None


def has_room(device: torch.device, size: int) -> bool:
    """Whether to keep this many bytes on the device. The CPU reads the mapped files instead."""
    return device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] // 2


def _keyed(live: LiveSegment, coder: Fast) -> KeyedCodes:
    keys = torch.from_numpy(live.segment.stored.keys)
    return KeyedCodes(live.segment.codes(coder), keys)[live.rows]


def _admitted(run: KeyedCodes, allowed: np.ndarray) -> Iterator[KeyedCodes]:
    flags = torch.from_numpy(allowed).to(run.device)
    return tiled(lambda t: run[t][flags[run.keys[t]]], len(run), 2 * run.codes.shape[1], run.device)
