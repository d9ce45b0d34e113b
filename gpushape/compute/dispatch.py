"""The choice between a stage's definition in torch and its compiled kernel.

Both give the same answer, so the choice is about time alone. A stage runs as defined until the
time that it has cost this process, with the call at hand, would have paid for the kernel.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import torch

from gpushape.errors import InputError

P = ParamSpec("P")
R = TypeVar("R")
Policy = Literal["auto", "always", "never"]
POLICY_VARIABLE = "GPUSHAPE_KERNELS"

# Seconds. Compiled code is kept on disk, so a price is below the first compilation's real cost.
NUMBA_PRICE = 1.0
NUMBA_CACHED_PRICE = 0.1
TRITON_PRICE = 0.2
CALL_OVERHEAD = 0.001
GPU_SPEEDUP = 100  # of plain torch, over two CPU cores


def accelerated(
    kernels: str, seconds: Callable[..., float], devices: tuple[str, ...] = ("cpu", "cuda")
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Give a stage kernels: functions of its own name in `kernels/<kernels>_<device>.py`.

    `seconds` takes the stage's arguments and estimates the definition's time on two CPU cores.
    The first argument is a tensor on the device in question.
    """

    def decorate(definition: Callable[P, R]) -> Callable[P, R]:
        package = definition.__module__.rpartition(".")[0]
        folder = Path(definition.__code__.co_filename).parent / "kernels"
        spent = dict.fromkeys(devices, 0.0)

        def repays(kind: str, estimate: float) -> bool:
            spent[kind] += CALL_OVERHEAD + estimate / (1 if kind == "cpu" else GPU_SPEEDUP)
            price = _numba_price(folder, kernels) if kind == "cpu" else TRITON_PRICE
            return spent[kind] > price

        @wraps(definition)
        def stage(*args: P.args, **kwargs: P.kwargs) -> R:
            first: Any = args[0]
            device, policy = first.device, _policy()
            if device.type not in devices or policy == "never" or not first.numel():
                return definition(*args, **kwargs)
            wanted = policy == "always" or repays(device.type, seconds(*args, **kwargs))
            if not wanted or (device.type == "cuda" and not _triton_runs(device)):
                return definition(*args, **kwargs)
            module = import_module(f"{package}.kernels.{kernels}_{device.type}")
            with torch.cuda.device_of(first):  # Triton launches on the current device
                return getattr(module, definition.__name__)(*args, **kwargs)

        return stage

    return decorate


@contextmanager
def kernels(policy: Policy) -> Iterator[None]:
    """Within the block, use compiled kernels `always`, `never`, or where they repay (`auto`)."""
    previous = _policy()
    os.environ[POLICY_VARIABLE] = policy
    try:
        yield
    finally:
        os.environ[POLICY_VARIABLE] = previous


def _policy() -> str:
    policy = os.environ.get(POLICY_VARIABLE) or "auto"
    if policy not in ("auto", "always", "never"):
        raise InputError(f"{POLICY_VARIABLE} must be auto, always or never, not {policy!r}")
    return policy


@cache
def _numba_price(folder: Path, kernels: str) -> float:
    compiled = any((folder / "__pycache__").glob(f"{kernels}_cpu.*.nbi"))
    return NUMBA_CACHED_PRICE if compiled else NUMBA_PRICE


@cache
def _triton_runs(device: torch.device) -> bool:
    """Triton needs an Ampere card or newer, and a C compiler for its launcher."""
    compilers = (os.environ.get("CC", "gcc"), "clang")
    return (
        find_spec("triton") is not None
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and any(map(shutil.which, compilers))
    )
