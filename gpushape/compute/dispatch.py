"""The choice between a stage's definition in torch and its compiled kernel.

Both give the same answer, so the choice is about time alone. A stage runs as defined until the
time that it has cost this process, with the call at hand, would have paid for the kernel.
"""

import os
import shutil
import sys
import sysconfig
from collections import defaultdict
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
NUMBA_PRICE = 0.8  # for each stage
NUMBA_IMPORT, NUMBA_LOAD = 0.15, 0.02  # for a stage that is on disk
TRITON_PRICE = 0.2  # for all stages together, since starting Triton is most of it
CALL_OVERHEAD = 0.0005  # what a definition's many operations cost on any input
GPU_SPEEDUP = 100  # of plain torch, over two CPU cores

_spent: defaultdict[str, float] = defaultdict(float)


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

        def wanted(device: torch.device, estimate: float) -> bool:
            if device.type == "cuda":
                return repays("triton", estimate / GPU_SPEEDUP, TRITON_PRICE) and _triton_runs(
                    device
                )
            cached_price = NUMBA_LOAD + NUMBA_IMPORT * ("numba" not in sys.modules)
            return repays(
                kernels, estimate, cached_price if _on_disk(folder, kernels) else NUMBA_PRICE
            )

        @wraps(definition)
        def stage(*args: P.args, **kwargs: P.kwargs) -> R:
            first: Any = args[0]
            device = first.device
            possible = device.type in devices and first.numel()
            if not (possible and wanted(device, seconds(*args, **kwargs))):
                return definition(*args, **kwargs)
            module = import_module(f"{package}.kernels.{kernels}_{device.type}")
            with torch.cuda.device_of(first):  # Triton launches on the current device
                return getattr(module, definition.__name__)(*args, **kwargs)

        return stage

    return decorate


def repays(account: str, seconds: float, price: float) -> bool:
    """Charge a call's time by the definition, and say whether to run the kernel instead."""
    if (policy := _policy()) != "auto":
        return policy == "always"
    _spent[account] += CALL_OVERHEAD + seconds
    return _spent[account] > price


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
def _on_disk(folder: Path, kernels: str) -> bool:
    return any((folder / "__pycache__").glob(f"{kernels}_cpu.*.nbi"))


@cache
def _triton_runs(device: torch.device) -> bool:
    """Triton needs an Ampere card or newer, and a C compiler with Python's headers."""
    if find_spec("triton") is None or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    headers = Path(sysconfig.get_config_var("INCLUDEPY")), Path(sysconfig.get_path("include"))
    compilers = os.environ.get("CC", "gcc"), "clang"
    if not (any(map(shutil.which, compilers)) and any((h / "Python.h").exists() for h in headers)):
        return False
    try:  # starting the driver compiles its C module, which shows whether the toolchain works
        import_module("triton").runtime.driver.active.get_current_target()
    except Exception:
        return False
    return True
