"""A search's second stage, which scores each query against its own candidates."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, Self

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles, tile_results
from gpushape.geometry import Shapes
from gpushape.methods.method import DESCRIBED_BYTES, D, Method

MOST_KEPT = 8192  # descriptions that are held for many queries to share


@dataclass(frozen=True)
class Descriptions(Generic[D]):
    """Describes stored shapes as they are asked for."""

    method: Method[D]
    read: Callable[[Tensor], Shapes]
    kept: tuple[Tensor, D] | None = None  # ascending keys, which are all that will be asked for

    def keeping(self, keys: Tensor, uses: int) -> Self:
        """Describes `keys` now, if they are few and so many `uses` would repeat them."""
        if len(distinct := keys.unique()) <= min(uses, MOST_KEPT):
            with suppress(torch.OutOfMemoryError):
                return replace(self, kept=(distinct, self.method.describe(self.read(distinct))))
        return self

    def of(self, keys: Tensor) -> tuple[D, Tensor]:
        """Some descriptions, and the row of each key among them."""
        if self.kept:
            return self.kept[1], torch.searchsorted(self.kept[0], keys.contiguous())
        distinct, rows = keys.unique(return_inverse=True)
        return self.method.describe(self.read(distinct)), rows

    def scores(self, queries: D, keys: Tensor) -> Tensor:
        """Distances float32 [M,K] from each described query to its own keys."""

        def band(columns: slice) -> Tensor:
            def block(rows: slice) -> Tensor:
                return self.method.rescore(queries[rows], *self.of(keys[rows, columns]))

            row_bytes = DESCRIBED_BYTES * (columns.stop - columns.start)
            return map_tiles(block, len(keys), row_bytes, keys.device)

        return torch.cat(tile_results(band, keys.shape[1], DESCRIBED_BYTES, keys.device), 1)
