"""What a shape's nearest labelled examples say of its class.

Three experts are polled. Each weighs the examples, and a class scores the sum of its own weights:

- kriging (kernel ridge regression) on the codes and margins, which sees how the classes lie;
- votes of the very nearest, by the method's own distance;
- kriging on that distance, if the examples are few enough to measure all their pairs.

The constants were chosen on Swedish Leaf, MPEG-7, ETH-80, Passiflora, hearts and footprints.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import tile_results
from gpushape.descriptors.margin import margin_codes
from gpushape.descriptors.projection import CODE_SCALE
from gpushape.geometry import Shapes
from gpushape.methods.fast import Fast
from gpushape.methods.model import Model

POLLED, VOTERS = 256, 32  # the examples with the nearest codes; the first of them
SHOWN = 5
FEW = 512  # examples
_CONTENDERS = 16  # classes that a poll lists
_DECAY, _MARGIN_SHARE, _CODE_RIDGE, _METHOD_RIDGE = 2, 0.3, 0.01, 0.1
_VOTE_POWER = 15  # an example 5% farther than the nearest has half its vote

# The method's distances from some queries to their own rows [M,K] of the examples.
Measure = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Traits(Columns):
    """What an index stores of a shape, so that nothing has to be described."""

    codes: Tensor  # int8 [B,D]
    margins: Tensor  # int8 [B,80]
    sharpness: Tensor  # float32 [B]: how far the margin can be trusted

    @classmethod
    def of(cls, shapes: Shapes, coder: Fast, model: Model) -> Self:
        margins, sharpness = margin_codes(shapes, model.margin)
        return cls(coder.codes(shapes), margins, sharpness.float())


@dataclass(frozen=True)
class Poll(Columns):
    classes: Tensor  # int64 [M,S]: the contenders, filled up with -1
    scores: Tensor  # float32 [M,S,3]: by each expert. Every other class scores 0.
    champions: Tensor  # int64 [M,S]: each contender's nearest example
    nearest: Tensor  # int64 [M,SHOWN]: the nearest examples of any class, by the method
    distances: Tensor  # float32 [M,SHOWN]; inf if there are fewer

    @property
    def strangeness(self) -> Tensor:
        """[M]: the distance to the nearest example, the more so if no class scores well."""
        return self.distances[:, 0] * self.scores[..., 0].amax(1).clamp(min=0.05).rsqrt()


@dataclass(frozen=True)
class Examples:
    traits: Traits
    classes: Tensor  # int64 [N], from 0
    # Where they are few: their kernel [N,N] by the method, and the distance that is its unit.
    kernel: tuple[Tensor, float] | None

    @classmethod
    def of(cls, traits: Traits, classes: Tensor, all_pairs: Callable[[], Tensor]) -> Self:
        if len(classes) > FEW:
            return cls(traits, classes, None)
        unit = float((distances := all_pairs()).mean()) + 1e-6
        # Alignment is no inner product, so the kernel has negative parts, which are dropped.
        values, vectors = torch.linalg.eigh(_likeness(distances.double() / unit))
        return cls(traits, classes, (((vectors * values.clamp(min=0)) @ vectors.T).float(), unit))

    def poll(self, queries: Traits, near: Tensor, measure: Measure) -> Poll:
        """`near` [M,≤POLLED] lists the examples whose codes are nearest to each query, in order."""
        distances, order = measure(near if self.kernel else near[:, :VOTERS]).sort(stable=True)
        near = torch.cat([near.gather(1, order), near[:, order.shape[1] :]], 1)
        width = min(_CONTENDERS, int(self.classes.max()) + 1)

        def count(tile: slice) -> Poll:
            rows, measured = near[tile], distances[tile]
            weights = self._weights(queries[tile], rows, measured)
            classes, scores, champions = _by_class(self.classes[rows], weights, width)
            spare = 0, SHOWN - measured.shape[1]  # a negative padding cuts
            shown = (
                F.pad(rows[:, : measured.shape[1]], spare),
                F.pad(measured, spare, value=torch.inf),
            )
            return Poll(classes, scores, rows.gather(1, champions), *shown)

        with torch.autocast(near.device.type, enabled=False):
            return Poll.cat(tile_results(count, len(near), 24 * near.shape[1] ** 2, near.device))

    def _weights(self, queries: Traits, rows: Tensor, distances: Tensor) -> Tensor:
        """[M,K,3]: each expert's weight on each example."""
        codes, margins, sharpness = (
            torch.cat([own[:, None], theirs[rows]], 1)
            for own, theirs in zip(vars(queries).values(), vars(self.traits).values(), strict=True)
        )
        trust = sharpness[:, :, None] * (_MARGIN_SHARE * sharpness[:, None])
        kernel = _likeness(_apart(codes)).addcmul_(_likeness(_apart(margins)), trust)
        weights = kernel.new_zeros(*rows.shape, 3)
        weights[..., 0] = _kriged(kernel[:, 1:, 1:], kernel[:, 0, 1:], _CODE_RIDGE)
        weights[:, : distances.shape[1], 1] = (-_VOTE_POWER * (distances + 1e-3).log()).softmax(1)
        if self.kernel:
            whole, unit = self.kernel
            among = whole[rows[:, :, None], rows[:, None]]
            weights[..., 2] = _kriged(among, _likeness(distances / unit), _METHOD_RIDGE)
        return weights


def _apart(codes: Tensor) -> Tensor:
    """int8 [M,K,D] -> `fast` distances [M,K,K]. Whole numbers keep the differences exact."""
    products = (x := codes.float()) @ x.mT
    halves = products.diagonal(dim1=1, dim2=2) / 2
    return products.neg_().add_(halves[:, :, None]).add_(halves[:, None]).mul_(CODE_SCALE**-2)


def _likeness(distances: Tensor) -> Tensor:
    """The exponential kernel, in place: distances grow as the square of a Euclidean one."""
    return distances.sqrt_().mul_(-_DECAY).exp_()


def _kriged(among: Tensor, to_query: Tensor, ridge: float) -> Tensor:
    """The weights [M,K] that best predict a query from examples with the kernel [M,K,K]."""
    among.diagonal(dim1=1, dim2=2).add_(ridge)
    lower = torch.linalg.cholesky(among)
    half = torch.linalg.solve_triangular(lower, to_query[..., None], upper=False)
    return torch.linalg.solve_triangular(lower.mT, half, upper=True)[..., 0]


def _by_class(classes: Tensor, weights: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """The `width` classes of [M,K] with most weight, their sums, and their first columns."""
    classes = F.pad(classes, (0, max(0, width - classes.shape[1])), value=-1)
    weights = F.pad(weights, (0, 0, 0, classes.shape[1] - weights.shape[1]))
    ordered, order = classes.sort(stable=True)
    start, stop = (torch.searchsorted(ordered, ordered, right=side) for side in (False, True))
    running = F.pad(weights.take_along_dim(order[..., None], 1).cumsum(1), (0, 0, 1, 0))
    sums = running.take_along_dim(stop[..., None], 1) - running.take_along_dim(start[..., None], 1)
    leads = (start == torch.arange(start.shape[1], device=start.device)) & (ordered >= 0)
    best = sums.sum(2).where(leads, -torch.inf).topk(width).indices
    real = leads.gather(1, best)
    scores = sums.take_along_dim(best[..., None], 1) * real[..., None]
    return ordered.gather(1, best).where(real, -1), scores, order.gather(1, best) * real
