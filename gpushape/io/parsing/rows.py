"""A mask as the runs of its rows, which are all that tracing needs of it."""

from typing import NamedTuple, Self

import numpy as np
import torch

from gpushape.geometry.arrays import as_tensor
from gpushape.geometry.cracks import LOW_HALF, cracks_of
from gpushape.io.parsing.kernels import once_repaid


class RowRuns(NamedTuple):
    ends: np.ndarray  # int64: the mask's cracks, as `geometry.cracks` lists them
    height: int
    width: int

    @classmethod
    def of(cls, mask: np.ndarray) -> Self:
        if kernel := once_repaid("rows"):
            return cls(kernel.cracks(np.ascontiguousarray(mask).view(np.uint8)), *mask.shape)
        _, cracks = cracks_of([as_tensor(mask)], 0, torch.device("cpu"))
        return cls(cracks.values.numpy(), *mask.shape)

    def painted(self) -> tuple[np.ndarray, tuple[int, int]]:
        """The mask, and its (x, y) in the image."""
        places = (self.ends >> 32) * self.width + (self.ends & LOW_HALF)
        lengths = np.diff(places, prepend=0, append=self.height * self.width)
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, self.width), (0, 0)
