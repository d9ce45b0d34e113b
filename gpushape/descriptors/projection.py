"""Learned linear maps, in exact arithmetic, and vectors as int8."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.products import inner_products

DIMENSIONS = 128
CODE_SCALE = 320  # from a unit vector to its int8 code, which then clips at 4.5 deviations


@dataclass(frozen=True, eq=False)
class Projection:
    matrix: Tensor  # int8 [D,F]
    centre: Tensor  # int32 [D]: where the mean features land

    @classmethod
    def rounded(cls, rows: Tensor, mean: Tensor) -> Self:
        rows = (rows * (127 / rows.abs().max())).round()
        return cls(rows.to("cpu", torch.int8), (rows @ mean).round().int().cpu())

    @classmethod
    def named(cls, tensors: dict[str, Tensor], prefix: str) -> Self:
        matrix, centre = tensors[f"{prefix}projection"], tensors[f"{prefix}centre"]
        if len(matrix) != len(centre):
            raise ValueError("a projection does not fit its centre")
        return cls(matrix, centre)

    def tensors(self, prefix: str) -> dict[str, Tensor]:
        return {f"{prefix}projection": self.matrix, f"{prefix}centre": self.centre}

    def __call__(self, features: Tensor) -> Tensor:
        """int8 [B,F] -> unit vectors float64 [B,D]."""
        return F.normalize(self._centred(features).double())

    def cosines(self, codes: Tensor, features: Tensor) -> Tensor:
        """Roughly, from each of `codes` [M,D] to its own `features` [M,K,F], once projected."""
        theirs = self._centred(features.flatten(0, 1)).float().unflatten(0, features.shape[:2])
        length = theirs.norm(dim=2).clamp(min=1)
        return theirs.mul_(F.normalize(codes.float())[:, None]).sum(2) / length

    def _centred(self, features: Tensor) -> Tensor:
        products = inner_products(features, self.matrix.to(features.device))
        return products.sub_(self.centre.to(features.device))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Projection)
            and torch.equal(self.matrix, other.matrix)
            and torch.equal(self.centre, other.centre)
        )

    def __hash__(self) -> int:
        return hash(self.matrix.shape)


def to_int8(values: Tensor, scale: float = CODE_SCALE) -> Tensor:
    return (values * scale).round_().clamp_(-127, 127).to(torch.int8)
