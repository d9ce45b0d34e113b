"""What every method offers: a way to describe shapes, and a way to compare descriptions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, TypeVar

from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import all_pairs
from gpushape.descriptors.embedding import Embedding
from gpushape.geometry import Shapes
from gpushape.options import Invariance

D = TypeVar("D", bound=Columns)

DESCRIBED_BYTES = 1 << 15  # about what the largest method keeps of one shape


class Method(ABC, Generic[D]):
    """Distances are symmetric, 0 for equal shapes, and depend on the two shapes alone."""

    # How an index finds its matches: the nearest codes are the answer, or are a shortlist to
    # re-score, or play no part because every stored shape is described.
    first_stage: ClassVar[Literal["codes", "shortlist", "everything"]] = "shortlist"
    # Which of "rings", "pose", "size" and "margin" it can judge by itself.
    sees: ClassVar[tuple[str, ...]] = ()
    unrelated: ClassVar[float] = 1.0  # a typical distance between unrelated shapes
    invariance: Invariance

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        """Whether `describe` may be given shapes that carry this embedding's codes."""
        return True

    @abstractmethod
    def describe(self, shapes: Shapes) -> D: ...

    @abstractmethod
    def rescore(self, a: D, b: D, candidates: Tensor) -> Tensor:
        """From each of `a` to its own candidates in `b`: int64 [M,K] -> float32 [M,K]."""

    def distances(self, a: D, b: D) -> Tensor:
        """All pairs, float32 [M,N]. Passing one object twice halves the work."""
        return all_pairs(self.rescore, a, b, DESCRIBED_BYTES)


@dataclass(frozen=True)
class Wrapping(Method[D]):
    """A method that adds to another."""

    base: Method

    @property
    def invariance(self) -> Invariance:  # type: ignore[override]
        return self.base.invariance

    @property
    def sees(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.base.sees

    @property
    def unrelated(self) -> float:  # type: ignore[override]
        return self.base.unrelated

    def accepts_codes_of(self, embedding: Embedding) -> bool:
        return self.base.accepts_codes_of(embedding)
