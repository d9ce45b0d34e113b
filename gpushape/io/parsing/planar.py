"""Longitude and latitude as metres on a plane."""

import numpy as np

from gpushape.errors import InputError

_EARTH_RADIUS = 6_371_007.2  # of the sphere with the Earth's area, in metres


def within_globe(points: np.ndarray) -> bool:
    return bool((np.abs(points).max(0) <= (360, 90)).all())


def project(points: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Lambert's equal-area projection of degrees [P,2], centred on the middle of `around` [Q,2].

    Working with directions in space makes the poles and the 180th meridian ordinary places.
    """
    if not within_globe(points):
        raise InputError("its coordinates are out of range for longitude and latitude")
    x, y, z = _directions(around).sum(0)
    longitude, latitude = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
    centre = np.degrees([longitude, latitude])
    axes = _directions(np.array([(centre[0] + 90, 0), (centre[0], centre[1] + 90), centre]))
    local = _directions(points) @ axes.T  # [P,3] as east, north, up
    return local[:, :2] * _EARTH_RADIUS * np.sqrt(2 / (1 + local[:, 2:]).clip(1e-12))


def _directions(degrees: np.ndarray) -> np.ndarray:
    longitude, latitude = np.radians(degrees).T
    across = np.cos(latitude)
    return np.array([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]).T
