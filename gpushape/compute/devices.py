"""Chooses where to compute. Apple's MPS has no float64, so the CPU stands in for it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from gpushape.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")
Device = str | torch.device


def choose_device(name: Device | None) -> torch.device:
    """The named device, once it is known to exist. By default CUDA if present, else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if str(name).startswith("mps"):
        return torch.device("cpu")
    present = ["cpu", *(f"cuda:{place}" for place in range(torch.cuda.device_count()))]
    if str(name) not in present and f"{name}:0" not in present:
        raise InputError(f"there is no device {str(name)!r} here; choose from {', '.join(present)}")
    return torch.device(name)


def off_mps(value: Any) -> Any:
    return value.cpu() if _on_mps(value) else value


def cpu_for_mps(function: Callable[P, R]) -> Callable[P, R]:
    """Computes on the CPU what was given on MPS, and moves a resulting tensor back."""

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        homes = [value.device for value in (*args, *kwargs.values()) if _on_mps(value)]
        result = function(*map(off_mps, args), **{k: off_mps(v) for k, v in kwargs.items()})
        return result.to(homes[0]) if homes and isinstance(result, Tensor) else result

    return call


def _on_mps(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_mps
