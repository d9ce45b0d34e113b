"""How a shape's coordinates were changed as it was read, so that they can be changed back."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpushape.errors import InputError

if TYPE_CHECKING:
    from pyproj import CRS, Transformer

PLACEMENT = "_placement"  # the key under which an index keeps it, among a shape's metadata


class Placement(NamedTuple):
    """Angles are projected around `centre`, and then y is made to point down."""

    crs: str | None = None  # the source's reference system
    centre: tuple[float, float] | None = None  # longitude and latitude, in degrees
    y_sign: int = 1

    def apply(self, points: np.ndarray) -> np.ndarray:
        """From the source's points [P,2], which are in degrees if there is a centre."""
        if self.centre:
            points = np.column_stack(_projection(self.crs, self.centre).transform(*points.T))
            if not np.isfinite(points).all():
                raise InputError("it covers too much of the globe to lie on a plane")
            if abs(self.centre[1]) == 90:  # the two sides of a cut to the pole must meet again
                points = points.round(4)
        return points * (1, self.y_sign)

    def restore(self, points: np.ndarray) -> np.ndarray:
        """Back to the source's coordinates. Longitudes run on past 180° rather than jump."""
        points = np.asarray(points, np.float64) * (1, self.y_sign)
        if not self.centre:
            return points
        x, y = points.T
        x, y = _projection(self.crs, self.centre).transform(x, y, direction="INVERSE")
        x -= 360 * np.round((x - self.centre[0]) / 360)
        return np.column_stack([x, y]) / degrees_per_unit(self.crs)


class Placed(dict[str, Any]):
    """A shape's metadata, which carries the shape's placement without showing it as a field."""

    def __init__(self, fields: Mapping[str, Any], placement: Placement) -> None:
        super().__init__(fields)
        self.placement = placement


def stored_form(fields: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    if isinstance(fields, Placed) and fields.placement != Placement():
        return {**fields, PLACEMENT: fields.placement}
    return fields


def placement_of(stored: Mapping[str, Any]) -> Placement:
    match stored.get(PLACEMENT):
        case [crs, centre, int(y_sign)]:
            return Placement(crs, centre and tuple(centre), y_sign)
    return Placement()


@lru_cache
def reference_system(name: str) -> "CRS":
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    try:
        return CRS(re.sub(r"\+?init\s*=", " ", name).strip())  # which could name any file
    except CRSError:
        raise InputError(f"its reference system is unknown: {name[:80]!r}") from None


@lru_cache
def degrees_per_unit(crs: str) -> float | None:
    """None if the system is not one of longitude and latitude. Some old ones count in grads."""
    if not (system := reference_system(crs)).is_geographic:
        return None
    return round(math.degrees(system.axis_info[0].unit_conversion_factor), 12)


@lru_cache(maxsize=1024)
def _projection(crs: str, centre: tuple[float, float]) -> "Transformer":
    """Lambert's equal-area plane, on the sphere that has the area of the system's ellipsoid."""
    from pyproj import Transformer

    return Transformer.from_pipeline(
        f"+proj=laea +lon_0={centre[0]} +lat_0={centre[1]} {_sphere(crs)}"
    )


@lru_cache
def _sphere(crs: str) -> str:
    ellipsoid = reference_system(crs).ellipsoid
    assert ellipsoid is not None
    return f"+a={ellipsoid.semi_major_metre} +b={ellipsoid.semi_minor_metre} +R_A"
