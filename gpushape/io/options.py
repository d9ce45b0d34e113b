"""How sources are read, and how much is read before an input is refused."""

from dataclasses import dataclass
from typing import Literal, get_args

from gpushape.errors import InputError

Foreground = Literal["auto", "light", "dark"]
Objects = Literal["largest", "each", "labels"]
YAxis = Literal["auto", "down", "up"]

MAX_PIXELS = 160_000_000  # of one picture or mask
MAX_VERTICES = 1_000_000  # of one outline
MAX_OBJECTS = 250_000  # in one picture or mask
MAX_TEXT_BYTES = 256 << 20  # of one x-y, TPS or YOLO file
MAX_JSON_BYTES = 2 << 30
MAX_MEMBER_BYTES = 4 << 30  # of one zip member or one .npz file, unpacked
MAX_ARCHIVE_BYTES = 256 << 30  # of a whole zip archive, unpacked


@dataclass(frozen=True)
class ReadOptions:
    """Choices that a file cannot always make for itself.

    Attributes:
        foreground: Whether a picture's object is lighter or darker than its background.
        objects: One shape for a mask's largest object, for each separate object, or for each label.
        ignore: The label that marks no object. By default 255 or 65535, if far above the rest.
        y_axis: Where y points in outline files. By default up in GeoJSON and TPS, else down.
    """

    foreground: Foreground = "auto"
    objects: Objects = "largest"
    ignore: int | None = None
    y_axis: YAxis = "auto"

    def __post_init__(self) -> None:
        for name, kind in (("foreground", Foreground), ("objects", Objects), ("y_axis", YAxis)):
            if (value := getattr(self, name)) not in get_args(kind):
                raise InputError(f"{name} is {value!r}; choose from {', '.join(get_args(kind))}")

    def y_sign(self, usual: Literal["down", "up"]) -> int:
        """The factor that makes y point down, for a format whose y is usually `usual`."""
        return -1 if (usual if self.y_axis == "auto" else self.y_axis) == "up" else 1


DEFAULT_OPTIONS = ReadOptions()


def check_limit(amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{amount:,.0f} {unit} is over the limit of {limit:,}")
