"""The base of every batch: named tensors that each have a row for every shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

Selection = int | slice | Sequence[int] | Tensor | np.ndarray


@dataclass(frozen=True)
class Columns:
    """A subclass declares the fields: tensors, other `Columns`, or None for one that is absent."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @property
    def device(self) -> torch.device:
        return next(iter(vars(self).values())).device

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in vars(self).values() if column is not None)

    def __getitem__(self, rows: Selection) -> Self:
        """Some rows, or one, still as a batch."""
        if isinstance(rows, slice):
            return self if rows == slice(0, len(self)) else self._map(lambda column: column[rows])
        return self.index_select(0, torch.arange(len(self), device=self.device)[rows].view(-1))

    def index_select(self, dim: int, rows: Tensor) -> Self:
        return self._map(lambda column: column.index_select(dim, rows))

    def to(self, device: torch.device | str) -> Self:
        return self._map(lambda column: column.to(device))

    @classmethod
    def cat(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        columns = zip(*(vars(batch).values() for batch in batches), strict=True)
        return type(batches[0])(*map(_joined, columns))

    def _map(self, function: Callable[[Any], Any]) -> Self:
        return type(self)(*(c if c is None else function(c) for c in vars(self).values()))

    # Between processes, each tensor would cost a shared-memory file; an array costs a copy.
    def __getstate__(self) -> dict[str, Any]:
        return {name: c.numpy() if _is_plain(c) else c for name, c in vars(self).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, c in state.items():
            vars(self)[name] = torch.from_numpy(c) if isinstance(c, np.ndarray) else c


def _joined(pieces: Sequence[Any]) -> Any:
    if any(piece is None for piece in pieces):
        return None
    if _is_plain(pieces[0]):  # torch's threads would spin on the cores that workers are using
        return torch.from_numpy(np.concatenate([piece.numpy() for piece in pieces]))
    return torch.cat(list(pieces)) if isinstance(pieces[0], Tensor) else Columns.cat(pieces)


def _is_plain(column: Any) -> bool:
    return isinstance(column, Tensor) and column.is_cpu and not column.requires_grad
