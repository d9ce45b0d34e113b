"""Libraries that only some formats need."""

from importlib import import_module
from types import ModuleType

from gpushape.errors import InputError

_EXTRAS = {"pyogrio": "geo", "resvg_py": "svg", "roifile": "imagej"}


def import_extra(name: str) -> ModuleType:
    """Imports an optional library, or says how to install it."""
    try:
        return import_module(name)
    except ImportError:
        command = f"pip install 'gpushape[{_EXTRAS[name]}]'"
        raise InputError(f"this format needs {name}: {command}") from None
