"""How our calls take part in PyTorch's graphs: autograd's, and captured ones.

Tracing depends on the pixels' values, so a captured graph holds a whole call as one operator.
Calls that are not being captured go round the operator, whose first use imports the compiler.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, TypeVar

import torch
from torch import Tensor

from gpushape.compute.gradients import warn_of_no_gradient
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
        warn_of_no_gradient(caller)

    operator.register_autograd(lambda ctx, grad: None, setup_context=detach)
    return operator


def result_axes(shapes: Tensor) -> tuple[int, ...]:
    """`batch_axes`, from the sizes alone, and with no condition on one that may be dynamic."""
    size = shapes.shape
    one = len(size) < 3
    if len(size) == 3 and shapes.dtype != torch.bool:
        one = size[2] == 1 or (size[1] == 1 and size[2] == 2)  # [H,W,1], or OpenCV's [P,1,2]
    return batch_axes(shapes, 1 if one else size[0])
