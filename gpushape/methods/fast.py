"""`fast`: one minus the inner product of two embeddings."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.descriptors.cues import cue_codes
from gpushape.descriptors.embedding import Embedding
from gpushape.descriptors.projection import to_int8
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.geometry.shapes import Codes
from gpushape.matching.nearest import code_distances, paired_code_distances
from gpushape.methods.method import Method
from gpushape.methods.model import Model
from gpushape.options import DEFAULT_INVARIANCE, Invariance


@dataclass(frozen=True)
class Coded(Columns):
    codes: Tensor  # int8 [B,D]


@dataclass(frozen=True)
class Fast(Method[Coded]):
    embedding: Embedding
    invariance: Invariance = DEFAULT_INVARIANCE
    first_stage = "codes"
    sees = ("rings", "pose", "size")

    @classmethod
    def of(cls, model: Model, invariance: Invariance) -> Self:
        if not (invariance.mirror or invariance.upright):
            raise InputError("`fast` tells mirror images apart only when upright; use `accurate`")
        return cls(model.embedding, invariance)

    @classmethod
    def before(cls, method: Method, embedding: Embedding) -> Self:
        """The `fast` whose nearest codes make the best shortlist for a method."""
        outer_only = method.invariance.outer_only or "rings" not in method.sees
        return cls(embedding, replace(method.invariance, mirror=True, outer_only=outer_only))

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return embedding == self.embedding

    def codes(self, shapes: Shapes) -> Tensor:
        wanted, embedding = self.invariance, self.embedding
        shapes = shapes.outer() if wanted.outer_only or not embedding.blend else shapes
        form = to_int8(embedding.embed(shapes)) if shapes.codes is None else shapes.codes.form
        cues = cue_codes(embedding, shapes, wanted.upright, wanted.same_size)
        return torch.cat([form, *cues], 1) if cues else form

    def attach(self, shapes: Shapes, whole: bool = False) -> Shapes:
        """The shapes with the codes that this comparison needs, or all, to be found only once."""
        if self.invariance == DEFAULT_INVARIANCE and not whole:
            return replace(shapes, codes=Codes(self.codes(shapes)))
        return self.embedding.encode(shapes)

    def describe(self, shapes: Shapes) -> Coded:
        return Coded(self.codes(shapes))

    def rescore(self, a: Coded, b: Coded, candidates: Tensor) -> Tensor:
        return paired_code_distances(a.codes, b.codes, candidates)

    def distances(self, a: Coded, b: Coded) -> Tensor:
        return code_distances(a.codes, b.codes)
