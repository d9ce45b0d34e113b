"""What readers yield."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpushape.errors import InputError
from gpushape.io.limits import MAX_IDS, MAX_VERTICES, check_limit

PART_RECORDS = 1024
PART_BYTES = 1 << 20


class Item(NamedTuple):
    """One shape, not yet traced."""

    id: str
    shape: np.ndarray  # a bool mask [H,W] or a float64 outline [P,2]
    metadata: dict[str, Any]
    offset: tuple[int, int] = (0, 0)  # (x, y) of a cropped mask's first pixel in its image
    facts: Mapping[str, float] = {}  # `Contours` fields that `shape` cannot show
    others: Sequence[tuple[np.ndarray, float]] = ()  # an outline's other rings, with signed areas
    whole: bool = True  # otherwise only its largest part counts
    grid: tuple[float, complex] | None = (
        None  # of a drawing's pixels: their size, and the first's x + iy
    )

    @property
    def is_mask(self) -> bool:
        return self.shape.dtype == np.bool_


class Skipped(NamedTuple):
    """Something that gave no shape, and why."""

    id: str | int
    reason: str


class Part(NamedTuple):
    """Some records of a file that is read from start to end, to be made into items by a worker."""

    records: int
    size: int  # in bytes
    read: Callable[[], Iterable[Item | Skipped]]  # it must survive pickling

    @classmethod
    def skipping(cls, id: str, reason: str) -> "Part":
        return cls(1, 0, partial(list, [Skipped(id, reason)]))


def attempt(
    make: Callable[..., Iterable[Item | Skipped]], id: str, *arguments: Any
) -> Iterable[Item | Skipped]:
    """Calls `make(id, *arguments)` so that a bad record costs only itself."""
    try:
        return list(make(id, *arguments))
    except InputError as error:
        return [Skipped(id, str(error))]


def record_ids(
    name: str, keys: Sequence[Any], id_field: str | None = None, mark: str = "#"
) -> Iterable[str]:
    """Ids for a file's records: by their keys if those tell them apart, else by position.

    Where the user chose an `id_field`, `keys` are its values, and they must serve.
    """
    return (f"{name}{mark}{key}" for key in (keys if are_ids(keys, id_field) else range(len(keys))))


def are_ids(keys: Iterable[Any], id_field: str | None = None) -> bool:
    """Whether each record has a key of its own. If not, a chosen `id_field` is an error."""
    seen: set[str] = set()
    for number, key in enumerate(keys):
        if key is None or key == "" or key != key:
            fault = f"record {number} has no such field, or no value in it"
        elif not isinstance(key, str | int | float) or not str(key).isprintable():
            fault = f"the value in record {number} is neither a number nor one line of text"
        elif str(key) in seen:
            fault = f"several records have the value {key!r}"
        else:
            seen.add(str(key))
            check_limit(len(seen), MAX_IDS, "records with ids")
            continue
        if id_field is None:
            return False
        raise InputError(f"--id-field {id_field} gives no ids: {fault}")
    return True


def as_outline(coordinates: Any) -> np.ndarray:
    """Checks pairs of coordinates, flat or nested, and returns them as float64 [P,2]."""
    try:
        points = np.asarray(coordinates, dtype=np.float64).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise InputError("its coordinates are not pairs of numbers") from None
    if len(points) < 3:
        raise InputError(f"it has fewer than three points ({len(points)})")
    check_limit(len(points), MAX_VERTICES, "vertices")
    if not np.abs(points).max() < 1e100:  # also keeps areas finite
        raise InputError("a coordinate is missing, infinite or absurdly large")
    return points


def reaches_frame(outline: np.ndarray, width: float, height: float) -> bool:
    """Whether an outline [P,2] in image coordinates enters the outermost pixels."""
    x, y = outline.T
    return bool(outline.min() < 0.5 or x.max() > width - 1.5 or y.max() > height - 1.5)
