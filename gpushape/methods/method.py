"""What every method offers: a way to describe shapes, and a way to compare descriptions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from gpushape.compute.tiling import pair_matrix


class Descriptors:
    """Tensors that each have a row for every shape."""

    def __init__(self, *parts: Tensor) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(part[rows] for part in self.parts))

    @property
    def device(self) -> torch.device:
        return self.parts[0].device


class Method(ABC):
    """Distances are symmetric, 0 for equal shapes, and depend on the two shapes alone."""

    @abstractmethod
    def describe(self, steps: Tensor) -> Descriptors:
        """From packed outlines, int8 [B,200,2]."""

    @abstractmethod
    def rescore(self, a: Descriptors, b: Descriptors, candidates: Tensor) -> Tensor:
        """From each of `a` to its own candidates in `b`: int64 [M,K] -> float32 [M,K]."""

    def distances(self, a: Descriptors, b: Descriptors) -> Tensor:
        """All pairs, float32 [M,N]. Passing one object twice halves the work."""

        def band(rows: slice) -> Callable[[slice], Tensor]:
            def block(columns: slice) -> Tensor:
                everyone = torch.arange(columns.stop - columns.start, device=a.device)
                return self.rescore(a[rows], b[columns], everyone.expand(len(a[rows]), -1))

            return block

        return pair_matrix(band, (len(a), len(b)), 1 << 15, a.device, symmetric=b is a)
