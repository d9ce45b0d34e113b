"""How our calls take part in PyTorch's graphs: autograd's, and captured ones.

Tracing depends on the pixels' values, so a captured graph holds a whole call as one operator.
Calls that are not being captured go round the operator, whose first use imports the compiler.
"""

import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any, TypeVar

import torch
from torch import Tensor

from gpushape.geometry.arrays import batch_axes

F = TypeVar("F", bound=Callable[..., Any])

_VIEW_KEYS = ("Conjugate", "Negative", "ADInplaceOrView")


def capturing() -> bool:
    """Whether `torch.compile`, `torch.export` or `torch.jit.trace` is recording this call."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def eagerly(function: F) -> F:
    """The function, run between `torch.compile`'s graphs and not picked apart by it."""
    return torch.compiler.disable(function) if torch.compiler.is_compiling() else function


def as_operator(name: str, function: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    """Registers `gpushape::name`. `fake` gives tensors like its results."""

    @wraps(function)
    def run(*arguments: Any) -> Any:
        # A compiled graph's first run switches these off, and `conj()` would then do nothing.
        with ExitStack() as stack:
            for key in _VIEW_KEYS:
                switch = torch._C._SetExcludeDispatchKeyGuard  # type: ignore[attr-defined]
                stack.enter_context(switch(getattr(torch.DispatchKey, key), False))
            return function(*arguments)

    tags = (torch.Tag.cudagraph_unsafe,)  # it waits for the GPU to learn sizes
    operator = torch.library.custom_op(f"gpushape::{name}", run, mutates_args=(), tags=tags)
    operator.register_fake(fake)
    return operator


def without_gradient(operator: Any, caller: str) -> Any:
    def detach(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.mark_non_differentiable(output)
        _warn(caller)

    operator.register_autograd(lambda ctx, grad: None, setup_context=detach)
    return operator


def result_axes(shapes: Tensor) -> tuple[int, ...]:
    """`batch_axes`, from the sizes alone, and with no condition on one that may be dynamic."""
    size = shapes.shape
    one = len(size) < 3
    if len(size) == 3 and shapes.dtype != torch.bool:
        one = size[2] == 1 or (size[1] == 1 and size[2] == 2)  # [H,W,1], or OpenCV's [P,1,2]
    return batch_axes(shapes, 1 if one else size[0])


def warn_of_gradients(caller: str, *given: Any) -> None:
    """A result that is added to a loss would otherwise teach nothing, without a sign of it."""
    lists = [shapes if isinstance(shapes, list | tuple) else [shapes] for shapes in given]
    tracked = (getattr(shape, "requires_grad", False) for shapes in lists for shape in shapes)
    if torch.is_grad_enabled() and any(tracked):
        _warn(caller)


def _warn(caller: str) -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    inner = takewhile(lambda module: module.startswith(("gpushape.", "torch.")), modules)
    warnings.warn(
        f"{caller} has no gradient, so it adds nothing to a loss. To train with, use "
        "gpushape.ShapeLoss. To measure, pass shapes.detach() or call it under torch.no_grad().",
        stacklevel=1 + len(list(inner)),  # the user's line
    )
