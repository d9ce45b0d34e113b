"""The methods by name."""

from gpushape.errors import InputError
from gpushape.methods.angular import Angular
from gpushape.methods.closed import WithClosing
from gpushape.methods.contexts import ShapeContexts
from gpushape.methods.embedded import Embedded
from gpushape.methods.fused import Fused
from gpushape.methods.method import Method
from gpushape.methods.model import ModelLike, as_model

METHODS = ("accurate", "fast", "apbap", "sc", "idsc", "pmms")


def get_method(name: str | Method, model: ModelLike = None, mirror: bool = True) -> Method:
    """With `mirror`, a shape and its mirror image count as equal."""
    if isinstance(name, Method):
        return name
    learned = as_model(model)
    match name:
        case "accurate":
            return Fused(learned.fusion, learned.embedding, mirror)
        case "fast" if mirror:
            return Embedded(learned.embedding)
        case "fast":
            raise InputError("`fast` cannot tell mirror images apart; use `accurate` or `apbap`")
        case "apbap":
            return Angular(learned.scales, learned.deviations, mirror)
        case "sc" | "idsc":
            return ShapeContexts(inner=name == "idsc", mirror=mirror)
        case "pmms":
            return WithClosing(ShapeContexts(inner=True, mirror=mirror))
    raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
