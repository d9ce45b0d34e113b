"""Runs of unequal length, laid end to end."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, Self, TypeVar, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.columns import Columns, Selection

V = TypeVar("V", bound=Tensor | Columns)


def spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Counts [2,0,1] -> each element's run [0,0,2], and its place in that run [0,1,0]."""
    run = torch.repeat_interleave(counts)
    return run, torch.arange(len(run), device=counts.device) - (counts.cumsum(0) - counts)[run]


@dataclass(frozen=True)
class Ragged(Columns, Generic[V]):
    """A run of `values` for each row. Runs of runs are a `Ragged` inside another."""

    counts: Tensor  # [B], of any integer type
    values: V  # [sum of counts, ...]

    def bounds(self) -> Tensor:
        """int64 [B+1]: where each run begins, and lastly the end."""
        return F.pad(self.counts.cumsum(0), (1, 0))

    def rows(self) -> Tensor:
        """int64: the row of each value."""
        return torch.repeat_interleave(self.counts.long(), output_size=len(self.values))

    def split(self) -> list[V]:
        return [cast(V, self.values[a:b]) for a, b in pairwise(self.bounds().tolist())]

    def __getitem__(self, rows: Selection) -> Self:
        if not isinstance(rows, slice) or rows.step is not None:
            return super().__getitem__(torch.arange(len(self), device=self.device)[rows])
        start, stop, _ = rows.indices(len(self))
        first, last = self.bounds()[[start, stop]].tolist() if len(self.values) else (0, 0)
        return type(self)(self.counts[rows], cast(V, self.values[first:last]))

    def index_select(self, dim: int, rows: Tensor) -> Self:
        counts = self.counts.index_select(0, rows)
        if not len(self.values):  # the usual case, which need not wait for a GPU
            return type(self)(counts, self.values)
        run, place = spread(counts.long())
        return type(self)(
            counts, cast(V, self.values.index_select(0, self.bounds()[rows][run] + place))
        )
