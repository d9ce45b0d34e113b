"""A query's pool: far too many candidates to re-score, and what their stored codes tell of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.tiling import map_tiles
from gpushape.descriptors.margin import margin_codes
from gpushape.geometry import Shapes
from gpushape.index.searching.scan import Ranking
from gpushape.index.storage.gallery import Gallery
from gpushape.matching.turns import rough_turn_distances
from gpushape.methods import Method, Model
from gpushape.methods.fast import Fast

_POOL = 16  # times the square root of the gallery's size
_SLOPE = 0.88  # distances grow as about this power of the codes'
_POSE_SHARE = 0.25  # of that, for the pose codes at their best turn
_TYPICAL = 32  # the rank of a typical near candidate


def pool_size(first: int, total: int) -> int:
    return min(max(12 * first, int(_POOL * total**0.5)), total)


@dataclass(frozen=True)
class Pool(Columns):
    keys: Tensor  # int64 [M,P], nearest code first
    codes: Tensor  # int8 [M,P,D]
    trends: Tensor  # [M,P,T]: terms that add up to about a distance's logarithm

    @classmethod
    def of(
        cls, nearest: Ranking, queries: Shapes, gallery: Gallery, method: Method, model: Model
    ) -> Self:
        distinct, places = nearest.keys.unique(return_inverse=True)
        coder, wanted = Fast.before(method, model.embedding), method.invariance

        def rows_of(stored: Tensor, tile: slice) -> Tensor:
            return stored.index_select(0, places[tile].flatten()).unflatten(0, places[tile].shape)

        def compared(compare: Callable[..., Tensor], own: Tensor, column: str) -> Tensor:
            stored = gallery.gather(distinct, attrgetter(f"stored.shapes.{column}"))
            size = len(own), 4096 * places.shape[1], own.device
            return map_tiles(lambda tile: compare(own[tile], rows_of(stored, tile)), *size)

        typical = nearest.distances[:, _TYPICAL]
        trends = [_SLOPE * logarithms(nearest.distances, typical)]
        poses = queries.codes.pose if queries.codes and model.format > 1 else None
        if poses is not None and not (wanted.upright or coder.invariance.outer_only):
            at_best_turn = partial(rough_turn_distances, mirror=wanted.mirror)
            apart = compared(at_best_turn, poses, "codes.pose")
            trends[0] *= 1 - _POSE_SHARE
            trends.append(_POSE_SHARE * _SLOPE * logarithms(apart, typical))
        if "margin" in method.sees and model.margin and queries.margin is not None:
            own, sharpness = margin_codes(queries, model.margin)
            alike = compared(model.margin.cosines, own, "margin")
            trends.append(model.weights.margin.at(1 - alike, sharpness[:, None].float()).log())
        codes = gallery.gather(distinct, lambda segment: segment.codes(coder))
        return cls(nearest.keys, rows_of(codes, slice(None)), torch.stack(trends, 2))


def logarithms(distances: Tensor, typical: Tensor) -> Tensor:
    """Of [M,K], eased by a share of each row's typical distance, so that copies are no outliers."""
    return (distances + (0.1 * typical[:, None] + 1e-6)).log_()
