"""`fast`: one minus the inner product of two embeddings."""

from dataclasses import dataclass

from torch import Tensor

from gpushape.descriptors.embedding import Embedding, to_codes
from gpushape.matching.nearest import code_distances, paired_code_distances
from gpushape.methods.method import Descriptors, Method


@dataclass(frozen=True)
class Embedded(Method):
    embedding: Embedding

    def describe(self, steps: Tensor) -> Descriptors:
        return Descriptors(to_codes(self.embedding.embed(steps)))

    def rescore(self, a: Descriptors, b: Descriptors, candidates: Tensor) -> Tensor:
        return paired_code_distances(a.parts[0], b.parts[0], candidates)

    def distances(self, a: Descriptors, b: Descriptors) -> Tensor:
        return code_distances(a.parts[0], b.parts[0])
