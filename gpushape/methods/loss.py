"""A loss that trains outlines and masks towards their targets' shapes."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack, cast, get_args

import torch
from torch import Tensor, nn

from gpushape.compute.devices import cpu_for_mps
from gpushape.descriptors.harmonics import Arcs
from gpushape.errors import InputError
from gpushape.geometry.arrays import batch_axes, is_outline
from gpushape.io.memory import AnyShapes, listed
from gpushape.io.soft import boundaries_of, stacks_of, target_boundaries
from gpushape.matching.phases import mismatch
from gpushape.methods.graphs import as_operator, capturing, eagerly, result_axes
from gpushape.methods.paired import check_pairs
from gpushape.options import Flags, Invariance, check_choice

Reduction = Literal["mean", "sum", "none"]


class ShapeLoss(nn.Module):
    """How far each predicted outline or soft mask is from its target's shape, with gradients.

    It is 0 for equal shapes and about 0.3 for unrelated ones, and takes `pairwise`'s flags.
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
    stacks = stacks_of(predictions)
    if stacks is None:
        raise InputError(
            f"predictions must be a tensor or a list of them, not a {type(predictions).__name__}; "
            "pass the network's output first, and the targets second"
        )
    if not stacks:
        return torch.zeros(0, requires_grad=True)
    if any(map(_overflowed, stacks)):  # a GradScaler skips the step; an error would end the run
        spoilt = torch.cat([stack.sum((1, 2)) * torch.nan for stack in stacks])
        return spoilt.to(_at_least_float32(stacks[0])).view(batch_axes(predictions, len(spoilt)))
    shapes = boundaries_of(stacks, "prediction", logits, invariance.outer_only)
    wanted = target_boundaries(targets := listed(targets), invariance.outer_only).to(shapes.device)
    check_pairs(axes := batch_axes(predictions, len(shapes)), batch_axes(targets, len(wanted)))

    found, expected = shapes.counts > 0, wanted.counts > 0
    if len(found):
        losses = mismatch(Arcs.of(shapes), Arcs.of(wanted), invariance) * (found & expected)
    else:  # an FFT takes no empty batch
        losses = stacks[0].sum((1, 2))
    if (unmatched := found != expected).any():
        # With no boundary to compare, a mask is told to fill or to empty itself.
        filled = torch.cat([_filled(stack, logits) for stack in stacks])
        losses = losses + unmatched * (1 + (filled - expected.double()).abs())
    return losses.to(_at_least_float32(stacks[0])).view(axes)


def _overflowed(stack: Tensor) -> bool:
    """Infinite logits are only very sure, but infinite coordinates lie nowhere."""
    if is_outline(stack):
        return not stack.isfinite().all()
    return bool(stack.numel() and stack.is_floating_point() and stack.amax().isnan())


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
    slopes = predictions.new_empty(predictions.shape, dtype=_at_least_float32(predictions))
    return slopes.new_empty(result_axes(predictions)), slopes


def _keep_slopes(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(output[1])


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    (slopes,) = ctx.saved_tensors
    return slopes * grad.reshape(*grad.shape, *[1] * (slopes.ndim - grad.ndim)), *[None] * 6


_operator = as_operator("shape_loss", _losses_and_slopes, _like_losses)
_operator.register_autograd(_backward, setup_context=_keep_slopes)
