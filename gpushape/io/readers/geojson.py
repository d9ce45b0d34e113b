"""GeoJSON, whole or with a feature a line: the polygons of each feature.

shapely builds the geometries, but GDAL does not read the file: it would fetch a `crs` that is a
link, change the types of properties, and refuse QuPath's bare lists.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import shapely

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.items import Item, Part, are_ids
from gpushape.io.maps.placing import DEGREES, crs_name, placed_items
from gpushape.io.parsing.json_stream import Record
from gpushape.io.parsing.records import in_parts
from gpushape.options import ReadOptions

_ARRAYS = ("features", "geometries")
_TYPES = re.compile(r"(Feature|Geometry)(Collection)?|(Multi)?(Point|LineString|Polygon)")
_CODE = re.compile(r"\bepsg\W+(?:[\d.]+[:/])?(\d{4,})", re.IGNORECASE)


class _Feature(NamedTuple):
    key: Any
    geometry: Any
    properties: dict[str, Any]
    size: int


def recognises(entry: Opened) -> bool:
    array, value, _ = entry.first_record
    if array == "features":
        return "geometry" in value or "properties" in value
    return array in ("geometries", "", None) and bool(_TYPES.fullmatch(str(value.get("type"))))


def parts(entry: Opened, options: ReadOptions) -> Iterator[Part]:
    """A first pass settles what holds for the whole file: its ids and its reference system."""
    walk, survey = entry.json_walks(*_ARRAYS), _Survey()
    features = _features(map(survey.note, walk()), options.id_field)
    has_ids = are_ids((feature.key for feature in features), options.id_field)
    deque(features, maxlen=0)
    if survey.from_qupath and options.y_axis == "auto":
        options = replace(options, y_axis="down")
    crs = survey.crs(options)

    records = (
        (feature.size, f"{entry.name}#{feature.key if has_ids else number}", feature, crs, options)
        for number, feature in enumerate(_features(walk(), options.id_field))
    )
    return in_parts(_items, records)


class _Survey:
    """The standard says degrees, but files in metres or pixels often name no other system."""

    def __init__(self) -> None:
        self.from_qupath = False
        self._stated: Any = None
        self._votes_for_degrees = 0

    def note(self, record: Record) -> Record:
        if isinstance(value := record.value, dict):
            self._stated = value.get("crs") or self._stated
            if isinstance(properties := value.get("properties"), dict):
                self.from_qupath |= _is_qupaths(properties)
            if positions := _first_ring(value.get("geometry", value)):
                with suppress(TypeError, ValueError):
                    on_globe = all(
                        -360.1 < x < 360.1 and -90.1 < y < 90.1 for x, y, *_ in positions
                    )
                    self._votes_for_degrees += 1 if on_globe else -1
        return record

    def crs(self, options: ReadOptions) -> str | None:
        match self._stated:
            case {"properties": {"name": str(name)}} | str(name):
                with suppress(InputError):
                    return crs_name(name)
            case {"type": str(authority), "properties": {"code": code}}:
                with suppress(InputError):
                    return crs_name(f"{authority}:{code}")
        if linked := _CODE.search(str(self._stated)):
            with suppress(InputError):
                return crs_name(f"EPSG:{linked[1]}")
        return DEGREES if self._votes_for_degrees > 0 and options.y_axis != "down" else None


def _is_qupaths(properties: dict[str, Any]) -> bool:
    kind = properties.get("objectType") or properties.get("object_type")
    if kind in ("annotation", "detection", "cell", "tile", "tmaCore", "tma_core"):
        return True
    return "isLocked" in properties and (
        "classification" in properties or "measurements" in properties
    )


def _first_ring(geometry: Any) -> list[Any] | None:
    match geometry:
        case {"type": "Polygon", "coordinates": [list(ring), *_]}:
            return ring
        case {"type": "MultiPolygon", "coordinates": [[list(ring), *_], *_]}:
            return ring
        case {"geometries": list(members)}:
            return next(filter(None, map(_first_ring, members)), None)
    return None


def _features(records: Iterable[Record], id_field: str | None) -> Iterator[_Feature]:
    """Each geometry of a collection that is a whole file counts as a feature."""
    for array, value, size in records:
        feature = value if isinstance(value, dict) else {}
        if array is None and any(feature.get(name) == [] for name in _ARRAYS):
            continue
        geometry = (
            feature
            if "coordinates" in feature or "geometries" in feature
            else feature.get("geometry")
        )
        properties = found if isinstance(found := feature.get("properties"), dict) else {}
        own = feature.get("id")
        key = properties.get(id_field, own if id_field == "id" else None) if id_field else own
        yield _Feature(key, geometry, properties, size)


def _items(id: str, feature: _Feature, crs: str | None, options: ReadOptions) -> Iterator[Item]:
    try:
        with np.errstate(invalid="ignore"):
            geometry = feature.geometry and shapely.geometry.shape(_in_plane(feature.geometry))
    except Exception:  # shapely takes any object, and raises whatever that object does
        raise InputError("its geometry is not valid GeoJSON") from None
    return placed_items(
        id, geometry if feature.geometry else None, feature.properties, crs, options
    )


def _in_plane(geometry: dict[str, Any]) -> dict[str, Any]:
    """shapely refuses positions that have four numbers, or heights only here and there."""
    match geometry["type"]:
        case "Polygon":
            return geometry | {"coordinates": _rings(geometry["coordinates"])}
        case "MultiPolygon":
            return geometry | {"coordinates": [*map(_rings, geometry["coordinates"])]}
        case "GeometryCollection":
            return geometry | {"geometries": [*map(_in_plane, geometry["geometries"])]}
    return geometry


def _rings(rings: list[Any]) -> list[shapely.LinearRing]:
    return [shapely.linearrings([position[:2] for position in ring]) for ring in rings]
