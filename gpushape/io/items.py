"""What readers yield."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from gpushape.errors import InputError
from gpushape.io.limits import MAX_VERTICES, check_limit

if TYPE_CHECKING:  # parsing needs torch, which commands that only report skips do without
    from gpushape.io.parsing.rows import RowRuns
    from gpushape.io.parsing.runs import Runs

NO_PIXELS = np.zeros((0, 0), bool)


class Item(NamedTuple):
    """One shape, not yet traced."""

    id: str
    shape: np.ndarray  # a bool mask [H,W] or a float64 outline [P,2]
    metadata: dict[str, Any]
    offset: tuple[int, int] = (0, 0)  # (x, y) of a cropped mask's first pixel in its image
    facts: Mapping[str, Any] = {}  # `Contours` fields that `shape` cannot show
    others: Sequence[tuple[np.ndarray, float]] = ()  # an outline's other rings, with signed areas
    whole: bool = True  # otherwise only its largest part counts
    grid: tuple[float, complex] | None = None  # a drawing's pixel size, and its first's x + iy
    runs: "Runs | RowRuns | None" = None  # a mask that only `painted` puts in `shape`

    @property
    def is_mask(self) -> bool:
        return self.shape.dtype == np.bool_

    def painted(self) -> Self:
        if not self.runs:
            return self
        mask, (left, top) = self.runs.painted()
        offset = self.offset[0] + left, self.offset[1] + top
        return self._replace(shape=mask, offset=offset, runs=None)


class Skipped(NamedTuple):
    """Something that gave no shape, and why."""

    id: str | int
    reason: str


def attempt(
    make: Callable[..., Iterable[Item | Skipped]], id: str, *arguments: Any
) -> Iterable[Item | Skipped]:
    """Calls `make(id, *arguments)` so that a bad record costs only itself."""
    try:
        return list(make(id, *arguments))
    except InputError as error:
        return [Skipped(id, str(error))]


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
