"""`fast`: one minus the inner product of two embeddings."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.descriptors.embedding import Embedding
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.matching.nearest import code_distances, paired_code_distances
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.options import Invariance


@dataclass(frozen=True)
class Codes(Columns):
    codes: Tensor  # int8 [B,D]


@dataclass(frozen=True)
class Fast(Method[Codes]):
    embedding: Embedding
    invariance: Invariance
    first_stage = "codes"

    @classmethod
    def of(cls, model: Model, invariance: Invariance) -> Self:
        if not invariance.mirror:
            raise InputError("`fast` cannot tell mirror images apart; use `accurate` or `apbap`")
        return cls(model.embedding, invariance)

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return embedding == self.embedding

    def describe(self, shapes: Shapes) -> Codes:
        return Codes(self.embedding.codes(shapes))

    def rescore(self, a: Codes, b: Codes, candidates: Tensor) -> Tensor:
        return paired_code_distances(a.codes, b.codes, candidates)

    def distances(self, a: Codes, b: Codes) -> Tensor:
        return code_distances(a.codes, b.codes)
