"""Distances row by row, as from predictions to their targets."""

from functools import lru_cache
from math import prod
from typing import Any, Unpack

import torch
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.gradients import warn_of_gradients
from gpushape.compute.tiling import map_tiles
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.geometry.arrays import batch_axes
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.methods.graphs import (
    as_operator,
    capturing,
    eagerly,
    result_axes,
    without_gradient,
)
from gpushape.methods.method import DESCRIBED_BYTES, Method
from gpushape.methods.model import Model, ModelLike
from gpushape.methods.named import get_method
from gpushape.options import Flags


def paired(
    a: AnyShapes,
    b: AnyShapes,
    method: str | Method = "accurate",
    *,
    model: ModelLike = None,
    **flags: Unpack[Flags],
) -> Tensor:
    """Measures each shape of `a` against the same row of `b`: float32 [B], on the device of `a`.

    This is the diagonal of `pairwise`, so an empty mask is infinitely far from its partner. Masks
    [B,C,H,W] give [B,C]. It has no gradient: to train with, use `ShapeLoss`.

    >>> paired(masks[:2], masks[:2].flip(1)).tolist()
    [0.0, 0.0]
    """
    if capturing() and isinstance(a, Tensor) and isinstance(b, Tensor) and isinstance(method, str):
        packed = model.packed if isinstance(model, Model) else None
        path = None if model is None or packed is not None else str(model)
        return _operator(a, b, method, packed, path, **flags)
    warn_of_gradients("paired", a, b)
    return eagerly(_paired)(a, b, method, model, flags)


def check_pairs(first: tuple[int, ...], second: tuple[int, ...]) -> None:
    """Given each side's `batch_axes`."""
    if prod(first) != prod(second) or (len(first) == len(second) and first != second):
        advice = "; for a map of classes, pass one_hot(classes, C).movedim(-1, 1)"
        raise InputError(
            f"each shape needs one partner, but got {list(first)} and {list(second)} shapes"
            + advice * (len(first) != len(second))
        )


@cpu_for_mps
def _paired(
    a: AnyShapes, b: AnyShapes, method: str | Method, model: ModelLike, flags: Flags
) -> Tensor:
    chosen, first = get_method(method, model, **flags), contours_of(a)
    second = contours_of(b, first.device)
    check_pairs(axes := batch_axes(a, len(first)), batch_axes(b, len(second)))

    def measure(tile: slice) -> Tensor:
        own, partners = (chosen.describe(Shapes.of(side[tile])) for side in (first, second))
        rows = torch.arange(len(own), device=own.device)
        return chosen.rescore(own, partners, rows[:, None])[:, 0]

    distances = map_tiles(measure, len(first), 2 * DESCRIBED_BYTES, first.device)
    return distances.where(first.valid & second.valid, torch.inf).view(axes)


@lru_cache(4)
def _unpacked(model: bytes) -> Model:
    return Model.from_bytes(model)


def _like_distances(a: Tensor, *_: Any) -> Tensor:
    return a.new_empty(result_axes(a), dtype=torch.float32)


def _paired_captured(
    a: Tensor,
    b: Tensor,
    method: str = "accurate",
    packed: Tensor | None = None,
    path: str | None = None,
    mirror: bool = True,
    upright: bool = False,
    same_size: bool = False,
    outer_only: bool = False,
) -> Tensor:
    model = path if packed is None else _unpacked(packed.numpy(force=True).tobytes())
    flags = Flags(mirror=mirror, upright=upright, same_size=same_size, outer_only=outer_only)
    return _paired(a, b, method, model, flags)


_operator = without_gradient(as_operator("paired", _paired_captured, _like_distances), "paired")
