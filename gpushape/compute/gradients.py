"""The warning of calls that round and count, and so have no gradient."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import torch


def warn_of_gradients(caller: str, *given: Any) -> None:
    """A result that is added to a loss would otherwise teach nothing, without a sign of it."""
    lists = [shapes if isinstance(shapes, list | tuple) else [shapes] for shapes in given]
    tracked = (getattr(shape, "requires_grad", False) for shapes in lists for shape in shapes)
    if torch.is_grad_enabled() and any(tracked):
        warn_of_no_gradient(caller)


def warn_of_no_gradient(caller: str) -> None:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    inner = takewhile(lambda module: module.startswith(("gpushape.", "torch.")), modules)
    warnings.warn(
        f"{caller} has no gradient, so it adds nothing to a loss. To train with, use "
        "gpushape.ShapeLoss. To measure, pass shapes.detach() or call it under torch.no_grad().",
        stacklevel=1 + len(list(inner)),  # the user's line
    )
