"""The methods by name."""

from pkgutil import resolve_name
from typing import Unpack

from gpushape.errors import InputError
from gpushape.methods.cued import WithCues
from gpushape.methods.method import Method
from gpushape.methods.model import ModelLike, as_model
from gpushape.options import METHODS, Flags, Invariance, check_choice


def get_method(name: str | Method, model: ModelLike = None, **flags: Unpack[Flags]) -> Method:
    """A method as a value, which every `method=` accepts and `WithClosing` can wrap.

    >>> strict = get_method("idsc", mirror=False)
    >>> bool(gpushape.pairwise(masks[0], masks[0].flip(0), strict) > 0)
    True
    """
    invariance = Invariance(**flags)
    if isinstance(name, Method):
        if invariance not in (Invariance(), name.invariance):
            raise InputError(f"the method was made with other flags; give {flags} to get_method")
        return name
    check_choice("method", name, tuple(METHODS))
    learned = as_model(model)
    return WithCues.where_needed(
        resolve_name(METHODS[name])(learned, invariance), learned.embedding
    )
