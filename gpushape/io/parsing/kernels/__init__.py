"""Numba versions of steps that every record takes, which are too brief for `@accelerated`."""

from functools import cache
from importlib import import_module
from types import ModuleType

from gpushape.compute.dispatch import NUMBA_PRICE, repays

_imported = cache(import_module)


def once_repaid(name: str) -> ModuleType | None:
    """The kernel `<name>_cpu`, once there have been enough records to be worth compiling it."""
    return _imported(f"{__name__}.{name}_cpu") if repays(name, 0, NUMBA_PRICE) else None
