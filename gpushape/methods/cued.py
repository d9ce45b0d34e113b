"""Adds pose and size to a method that cannot see them itself."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.descriptors.cues import cue_codes
from gpushape.descriptors.embedding import Embedding
from gpushape.geometry import Shapes
from gpushape.matching.nearest import code_distances, paired_code_distances
from gpushape.methods.fast import Fast
from gpushape.methods.method import Method, Wrapping


@dataclass(frozen=True)
class Cued(Columns):
    base: Columns
    cues: Tensor  # int8 [B,64 or 128]


@dataclass(frozen=True)
class WithCues(Wrapping[Cued]):
    """The base's distance, plus that of the cues on the base's own scale."""

    embedding: Embedding
    upright: bool
    same_size: bool

    @classmethod
    def where_needed(cls, base: Method, embedding: Embedding) -> Method:
        upright = base.invariance.upright and "pose" not in base.sees
        same_size = base.invariance.same_size and "size" not in base.sees
        return cls(base, embedding, upright, same_size) if upright or same_size else base

    @property
    def first_stage(self) -> str:  # type: ignore[override]
        return self.base.first_stage

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return embedding == self.embedding

    def describe(self, shapes: Shapes) -> Cued:
        outer_only = Fast.before(self.base, self.embedding).invariance.outer_only
        seen = shapes.outer() if outer_only else shapes
        cues = cue_codes(self.embedding, seen, self.upright, self.same_size)
        return Cued(self.base.describe(shapes), torch.cat(cues, 1))

    def rescore(self, a: Cued, b: Cued, candidates: Tensor) -> Tensor:
        cues = paired_code_distances(a.cues, b.cues, candidates)
        return self.base.rescore(a.base, b.base, candidates) + cues.mul_(self.unrelated)

    def distances(self, a: Cued, b: Cued) -> Tensor:
        cues = code_distances(a.cues, b.cues).mul_(self.unrelated)
        return self.base.distances(a.base, b.base).add_(cues)
