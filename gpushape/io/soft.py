"""Takes what a loss is given to its boundaries, without detaching it."""

import warnings
from typing import Any, cast

import torch
from torch import Tensor

from gpushape.compute.devices import off_mps
from gpushape.errors import InputError
from gpushape.geometry.arrays import (
    Array,
    as_arrays,
    foreground,
    is_outline,
    refuse_channels_last,
)
from gpushape.geometry.boundaries import (
    contour_boundaries,
    joined,
    mask_boundaries,
    outline_boundaries,
)
from gpushape.geometry.contours import Polygons
from gpushape.io.label_masks import label_rows
from gpushape.io.memory import AnyShapes, are_arrays, contours_of

_OVERSHOOT = 0.25  # beyond 0 and 1, as far as bicubic resizing takes a probability


def stacks_of(shapes: Any) -> list[Tensor] | None:
    """Arrays as stacks [B,H,W] or [B,P,2] that keep their gradients; None for other kinds."""

    def attached(array: Array, rows: Tensor) -> Tensor:
        tracked = isinstance(array, Tensor) and array.requires_grad
        return off_mps(array).as_subclass(Tensor).reshape(rows.shape) if tracked else rows

    if isinstance(shapes, Array):
        refuse_channels_last(shapes)
        return [attached(shapes, cast(Tensor, as_arrays(shapes)))]
    if are_arrays(shapes):
        singles = zip(shapes, as_arrays(shapes), strict=True)
        return [attached(shape, single[None]) for shape, single in singles]
    return None


def target_boundaries(targets: AnyShapes, outer_only: bool) -> Polygons:
    if stacks := stacks_of(targets):
        return boundaries_of(stacks, "target", False, outer_only)
    return contour_boundaries(contours_of(targets, margin=False), outer_only)


def boundaries_of(stacks: list[Tensor], side: str, logits: bool, outer_only: bool) -> Polygons:
    """`side` is what errors call one of the shapes."""

    def boundaries(first: int, stack: Tensor) -> Polygons:
        if is_outline(stack):
            return outline_boundaries(stack, first)
        _check_masks(stack.detach(), first, side, logits)
        return mask_boundaries(stack, 0 if logits else 0.5, outer_only)

    return joined([boundaries(first, stack) for first, stack in enumerate(stacks)])


def _check_masks(masks: Tensor, first: int, side: str, logits: bool) -> None:
    if not (masks.is_floating_point() and masks.numel()):
        if labelled := label_rows(masks):
            raise InputError(
                f"{side} {first + labelled[0]} is a label image; pass a mask for each class, as "
                "one_hot(labels, C).movedim(-1, 1) gives, or labels > 0 to make them one"
            )
        return
    low, high = torch.stack(masks.aminmax()).tolist()
    if not low <= high:
        foreground(masks, first)  # names the one with NaN
    if logits and 0 <= low < _OVERSHOOT and 1 - _OVERSHOOT < high <= 1:
        warnings.warn(
            "the logits run from 0 to 1, as probabilities do, and so give next to no gradient; "
            "for probabilities, use ShapeLoss(logits=False)",
            stacklevel=1,
        )
    if not logits and (low < -_OVERSHOOT or high > 1 + _OVERSHOOT):
        advice = "for logits, use ShapeLoss(logits=True)"
        raise InputError(
            f"the {side}s run from {low:.3g} to {high:.3g}, but soft masks run from 0 to 1; "
            + (advice if side == "prediction" else "pass them second, as targets > 0")
        )
