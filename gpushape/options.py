"""The choices that users make, each stated once for Python and the command line.

This module loads without torch, so that `--help` is quick.
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict, get_args

from gpushape.errors import InputError

# Each method's name, and what builds it from a model and an `Invariance`.
METHODS = {
    "accurate": "gpushape.methods.accurate:Accurate",
    "fast": "gpushape.methods.fast:Fast.of",
    "apbap": "gpushape.methods.angular:Angular.of",
    "sc": "gpushape.methods.contexts:sc",
    "idsc": "gpushape.methods.contexts:idsc",
    "pmms": "gpushape.methods.closed:pmms",
}

Foreground = Literal["auto", "light", "dark"]
Objects = Literal["auto", "whole", "largest", "each", "labels"]
YAxis = Literal["auto", "down", "up"]
Rerank = Literal["lcdp"]


def _option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


def check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(str, choices))}")


@dataclass(frozen=True)
class ReadOptions:
    """Tells the readers what a file cannot always show for itself.

    >>> len(gpushape.io.load("scans/", ReadOptions(objects="each", foreground="light")))
    1
    """

    foreground: Foreground = _option("auto", "Whether objects are light or dark.")
    objects: Objects = _option("auto", "A shape is all parts, the largest, each, or each label.")
    ignore: int | None = _option(None, "The label that marks no object.")
    y_axis: YAxis = _option("auto", "Where y points in outline files.")
    threshold: float | None = _option(None, "The brightness that parts object from background.")
    columns: str | None = _option(None, "A table's x, y and any keys, as in x,y,id or 2,3,1.")
    id_field: str | None = _option(None, "The field of each record that gives its id.")

    def __post_init__(self) -> None:
        for option in fields(self):
            if isinstance(option.default, str):
                check_choice(option.name, getattr(self, option.name), get_args(option.type))
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise InputError(f"threshold is {self.threshold}, which is no brightness")

    def y_sign(self, usual: Literal["down", "up"]) -> int:
        """The factor that makes y point down, for a format whose y is usually `usual`."""
        return -1 if (usual if self.y_axis == "auto" else self.y_axis) == "up" else 1


@dataclass(frozen=True)
class Invariance:
    """What a comparison ignores."""

    mirror: bool = _option(True, "Whether a shape matches its mirror image.")
    upright: bool = _option(False, "Neither turning nor mirroring is ignored: 6 is not 9.")
    same_size: bool = _option(False, "A difference in size adds to the distance.")
    outer_only: bool = _option(False, "Ignore holes, and all parts but the largest.")

    def __post_init__(self) -> None:
        object.__setattr__(self, "mirror", self.mirror and not self.upright)


class Flags(TypedDict, total=False):
    """The fields of `Invariance`, as keyword arguments."""

    mirror: bool
    upright: bool
    same_size: bool
    outer_only: bool


DEFAULT_OPTIONS = ReadOptions()
DEFAULT_INVARIANCE = Invariance()
