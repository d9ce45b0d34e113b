"""The choice between a stage's definition in torch and its compiled kernel.

Both give the same answer, so the choice is about time alone. A stage runs as defined until the
time that it has cost this process, with the call at hand, would have paid for the kernel.
"""

import logging
import math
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
from typing import Any, Literal, ParamSpec, TypeVar, get_args

import torch

from gpushape.options import check_choice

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
_policies: list[Policy] = []
_repeats: list[int] = []
_logged: dict[tuple[str, str], bool | None] = {}
_logger = logging.getLogger("gpushape.kernels")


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
                repaid = repays("triton", estimate / GPU_SPEEDUP, TRITON_PRICE)
                return repaid and _triton_runs(device)
            load = NUMBA_LOAD + NUMBA_IMPORT * ("numba" not in sys.modules)
            return repays(kernels, estimate, load if _on_disk(folder, kernels) else NUMBA_PRICE)

        @wraps(definition)
        def stage(*args: P.args, **kwargs: P.kwargs) -> R:
            first: Any = args[0]
            device = first.device
            possible = device.type in devices and first.numel()
            chosen = bool(possible and wanted(device, seconds(*args, **kwargs)))
            _log(definition.__name__, device.type, chosen if possible else None, _policy())
            if not chosen:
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
    _spent[account] += (CALL_OVERHEAD + seconds) * math.prod(_repeats)
    return _spent[account] > price


@contextmanager
def kernels(policy: Policy) -> Iterator[None]:
    """Chooses when this process uses compiled kernels: `always`, `never`, or once they repay.

    >>> with kernels("always"):  # a server compiles now, and never pauses later
    ...     _ = gpushape.ShapeEncoder()(masks)
    """
    check_choice("policy", policy, get_args(Policy))
    _policies.append(policy)
    try:
        yield
    finally:
        _policies.pop()


@contextmanager
def to_be_repeated(times: int) -> Iterator[None]:
    """Charges the calls within for the like of them that will follow."""
    _repeats.append(times)
    try:
        yield
    finally:
        _repeats.pop()


def _policy() -> str:
    policy = _policies[-1] if _policies else os.environ.get(POLICY_VARIABLE) or "auto"
    check_choice(POLICY_VARIABLE, policy, ("auto", "always", "never"))
    return policy


def _log(stage: str, device: str, kernel: bool | None, policy: str) -> None:
    """Says what a stage runs as, whenever that changes."""
    if _logger.isEnabledFor(logging.INFO) and _logged.get((stage, device), ...) != kernel:
        _logged[stage, device] = kernel
        why = "no kernel applies" if kernel is None else f"the policy is {policy}"
        _logger.info("%s on %s: %s (%s)", stage, device, "kernel" if kernel else "torch", why)


@cache
def _on_disk(folder: Path, kernels: str) -> bool:
    return any((folder / "__pycache__").glob(f"{kernels}_cpu.*.nbi"))


@cache
def _triton_runs(device: torch.device) -> bool:
    """Triton needs an Ampere card or newer, and a C compiler with Python's headers."""
    if find_spec("triton") is None or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    headers = Path(sysconfig.get_config_var("INCLUDEPY")), Path(sysconfig.get_path("include"))
    try:
        if not any((folder / "Python.h").exists() for folder in headers):
            raise FileNotFoundError("Python.h")
        if not any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang"))):
            raise FileNotFoundError("a C compiler")
        import_module("triton").runtime.driver.active.get_current_target()  # compiles a C module
    except Exception as error:
        _logger.info("Triton cannot build, so CUDA stays with torch: %r", error)
        return False
    return True
