"""A table's column, kept as runs of equal cells so that an id costs nothing for each point."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpushape.io.limits import MAX_OUTLINES

_TEXT = np.dtypes.StringDType()


class Column(NamedTuple):
    starts: np.ndarray  # int32 [R]: the row at which each run begins
    values: np.ndarray  # str [R]
    rows: int

    @classmethod
    def of(cls, cells: Sequence[str] | np.ndarray) -> Self:
        runs = cls(np.arange(len(cells), dtype=np.int32), np.asarray(cells, object), len(cells))
        starts, values, rows = runs._merged()
        return cls(starts, np.strings.strip(values.astype(_TEXT)), rows)

    @classmethod
    def cat(cls, blocks: Sequence[Self]) -> Self:
        *offsets, rows = np.cumsum([0, *(block.rows for block in blocks)]).tolist()
        starts = np.concatenate([b.starts + at for b, at in zip(blocks, offsets, strict=True)])
        return cls(starts, np.concatenate([block.values for block in blocks]), rows)._merged()

    @property
    def has_gaps(self) -> bool:
        return bool((self.values == "").any())

    def distinct(self) -> int:
        """How many values there are, among as many runs as there may be outlines."""
        return len(set(self.values[:MAX_OUTLINES].tolist()))

    def filled_down(self) -> Self:
        """Spreadsheets write a merged cell's value in its first row only."""
        return self._kept((self.values != "") | (self.starts == 0))._merged()

    def reordered(self, order: np.ndarray) -> Self:
        runs = self.starts.searchsorted(order, "right") - 1
        starts = np.flatnonzero(np.diff(runs, prepend=-1)).astype(np.int32)
        return type(self)(starts, self.values[runs[starts]], self.rows)._merged()

    def at(self, rows: np.ndarray) -> list[str]:
        return self.values[self.starts.searchsorted(rows, "right") - 1].tolist()

    def shared(self, starts: np.ndarray) -> list[str]:
        """The one value within each stretch of rows, or "" if it has none or several."""
        filled = np.flatnonzero(self.values != "")
        ends = np.append(starts[1:], self.rows)
        first = filled.searchsorted(self.starts.searchsorted(starts, "right") - 1)
        count = filled.searchsorted(self.starts.searchsorted(ends)) - first
        cells = np.full(len(starts), "", _TEXT)
        cells[count == 1] = self.values[filled[first[count == 1]]]
        return cells.tolist()

    def _merged(self) -> Self:
        return self._kept(np.append(True, self.values[1:] != self.values[:-1])[: self.rows])

    def _kept(self, runs: np.ndarray) -> Self:
        return self if runs.all() else type(self)(self.starts[runs], self.values[runs], self.rows)
