"""A loss that trains outlines and masks towards their targets' shapes."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack, cast, get_args

import torch
from torch import Tensor, nn

from gpushape.compute.devices import cpu_for_mps, off_mps
from gpushape.descriptors.harmonics import Arcs
from gpushape.errors import InputError
from gpushape.geometry.arrays import (
    Array,
    as_arrays,
    as_tensor,
    batch_axes,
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
from gpushape.io.memory import AnyShapes, are_arrays, contours_of, listed
from gpushape.matching.phases import mismatch
from gpushape.methods.graphs import as_operator, capturing, eagerly, result_axes
from gpushape.methods.paired import check_pairs
from gpushape.options import Flags, Invariance, check_choice

Reduction = Literal["mean", "sum", "none"]

_OVERSHOOT = 0.25  # beyond 0 and 1, as far as bicubic resizing takes a probability


class ShapeLoss(nn.Module):
    """How far each predicted outline or soft mask is from its target's shape, with gradients.

    It is 0 for equal shapes and about 0.2 for unrelated ones, and ignores what `pairwise` does.
    Predicted masks hold probabilities, or with `logits=True` logits. Targets are of any kind.

    >>> logits = (masks * 4.0 - 2).requires_grad_()
    >>> ShapeLoss(logits=True)(logits, masks.roll(1, 0)).backward()
    >>> bool(logits.grad.any())
    True
    """

    def __init__(
        self, *, logits: bool = False, reduction: Reduction = "mean", **flags: Unpack[Flags]
    ) -> None:
        super().__init__()
        check_choice("reduction", reduction, get_args(Reduction))
        self.logits, self.reduction, self.invariance = logits, reduction, Invariance(**flags)

    def forward(self, predictions: Tensor | Sequence[Tensor], targets: AnyShapes) -> Tensor:
        tensors = isinstance(predictions, Tensor) and isinstance(targets, Tensor)
        if capturing() and tensors and not cast(Tensor, targets).requires_grad:
            chosen = self.invariance
            flags = chosen.mirror, chosen.upright, chosen.same_size, chosen.outer_only
            losses, _ = _operator(predictions, targets, self.logits, *flags)
        else:
            losses = eagerly(_losses)(predictions, targets, self.logits, self.invariance)
        if self.reduction == "none":
            return losses
        return losses.sum() / (max(losses.numel(), 1) if self.reduction == "mean" else 1)

    def extra_repr(self) -> str:
        settings = {"logits": self.logits, "reduction": self.reduction} | vars(self.invariance)
        return ", ".join(f"{name}={value!r}" for name, value in settings.items())


@cpu_for_mps
def _losses(
    predictions: Tensor | Sequence[Tensor], targets: AnyShapes, logits: bool, invariance: Invariance
) -> Tensor:
    stacks = _stacks(predictions)
    if stacks is None:
        raise InputError(
            f"predictions must be a tensor or a list of them, not a {type(predictions).__name__}; "
            "pass the network's output first, and the targets second"
        )
    if not stacks:
        return torch.zeros(0, requires_grad=True)
    shapes = _boundaries(stacks, "prediction", logits, invariance.outer_only)
    wanted = _target_boundaries(targets := listed(targets), invariance.outer_only).to(shapes.device)
    check_pairs(axes := batch_axes(predictions, len(shapes)), batch_axes(targets, len(wanted)))

    found, expected = shapes.counts > 0, wanted.counts > 0
    if len(found):
        losses = mismatch(Arcs.of(shapes), Arcs.of(wanted), invariance) * (found & expected)
    else:
        losses = shapes.values.values.real
    if (unmatched := found != expected).any():
        # With no boundary to compare, a mask is told to fill or to empty itself.
        filled = torch.cat([_filled(stack, logits) for stack in stacks])
        losses = losses + unmatched * (1 + (filled - expected.double()).abs())
    return losses.to(_at_least_float32(stacks[0])).view(axes)


def _stacks(shapes: Any) -> list[Tensor] | None:
    """Arrays as stacks [B,H,W] or [B,P,2] that keep their gradients; None for other kinds."""

    def attached(array: Array, rows: Tensor) -> Tensor:
        tracked = isinstance(array, Tensor) and array.requires_grad
        return off_mps(array).as_subclass(Tensor).reshape(rows.shape) if tracked else rows

    if isinstance(shapes, Array):
        refuse_channels_last(shapes)
        return [attached(shapes, as_tensor(as_arrays(shapes)))]
    if are_arrays(shapes):
        singles = zip(shapes, as_arrays(shapes), strict=True)
        return [attached(shape, single[None]) for shape, single in singles]
    return None


def _target_boundaries(targets: AnyShapes, outer_only: bool) -> Polygons:
    if stacks := _stacks(targets):
        return _boundaries(stacks, "target", False, outer_only)
    return contour_boundaries(contours_of(targets, margin=False), outer_only)


def _boundaries(stacks: list[Tensor], side: str, logits: bool, outer_only: bool) -> Polygons:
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
    if not logits and (low < -_OVERSHOOT or high > 1 + _OVERSHOOT):
        advice = "for logits, use ShapeLoss(logits=True)"
        raise InputError(
            f"the {side}s run from {low:.3g} to {high:.3g}, but soft masks run from 0 to 1; "
            + (advice if side == "prediction" else "pass them second, as targets > 0")
        )


def _filled(stack: Tensor, logits: bool) -> Tensor:
    """float64 [B]: each mask's mean probability, and a half for outlines."""
    if is_outline(stack) or not stack.numel():
        return torch.full([len(stack)], 0.5, dtype=torch.float64, device=stack.device)
    shares = stack.sigmoid() if logits else stack if stack.is_floating_point() else stack.bool()
    return shares.mean((1, 2), dtype=_at_least_float32(shares)).double()


def _at_least_float32(tensor: Tensor) -> torch.dtype:
    return torch.promote_types(tensor.dtype, torch.float32)


def _losses_and_slopes(
    predictions: Tensor,
    targets: Tensor,
    logits: bool,
    mirror: bool,
    upright: bool,
    same_size: bool,
    outer_only: bool,
) -> tuple[Tensor, Tensor]:
    """Each loss depends on its own prediction alone, so one gradient holds those of all."""
    invariance = Invariance(mirror, upright, same_size, outer_only)
    with torch.inference_mode(False), torch.enable_grad():
        values = predictions.detach().to(_at_least_float32(predictions), copy=True)
        losses = _losses(values.requires_grad_(), targets.detach(), logits, invariance)
        (slopes,) = torch.autograd.grad(losses.sum(), values)
    return losses.detach(), slopes.contiguous()


def _like_losses(predictions: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    dtype = _at_least_float32(predictions)
    sizes = result_axes(predictions), predictions.shape
    return predictions.new_empty(sizes[0], dtype=dtype), predictions.new_empty(
        sizes[1], dtype=dtype
    )


def _keep_slopes(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(output[1])


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    (slopes,) = ctx.saved_tensors
    return slopes * grad.reshape(*grad.shape, *[1] * (slopes.ndim - grad.ndim)), *[None] * 6


_operator = as_operator("shape_loss", _losses_and_slopes, _like_losses)
_operator.register_autograd(_backward, setup_context=_keep_slopes)
