"""GeoJSON, whole or with a feature a line: the polygons of each feature.

It is read as JSON, not through GDAL, which would fetch a `crs` that is a link, change the types of
properties, and refuse QuPath's bare lists.
"""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.ids import are_ids
from gpushape.io.items import Item, Skipped
from gpushape.io.maps.placing import DEGREES, crs_name, map_items
from gpushape.io.parcels import Parcel, in_parcels
from gpushape.io.parsing.json_stream import Record, json_lines
from gpushape.io.parsing.lines import area_of, keeps_lines
from gpushape.io.parsing.polygons import Polygon
from gpushape.options import ReadOptions

_ARRAYS = ("features", "geometries")
_TEXT_FAULTS = (InputError, UnicodeDecodeError)
_SAMPLED_LINES = 100
_TYPES = re.compile(r"(Feature|Geometry)(Collection)?|(Multi)?(Point|LineString|Polygon)")
_X_AND_Y = itemgetter(0, 1)  # some or all positions may have a height and a measure too
_CODE = re.compile(r"\bepsg\W+(?:[\d.]+[:/])?(\d{4,})", re.IGNORECASE)


class _Feature(NamedTuple):
    key: Any
    geometry: Any  # or the fault of its line
    properties: dict[str, Any]
    size: int

    @property
    def is_damaged(self) -> bool:
        return isinstance(self.geometry, InputError)


def recognises(entry: Opened) -> bool:
    try:
        array, value, *_ = entry.first_record
    except _TEXT_FAULTS:
        if _is_in_lines(entry):
            return True
        raise
    if array == "features":
        return "geometry" in value or "properties" in value
    return array in ("geometries", "", None) and _is_typed(value)


def parcels(entry: Opened, options: ReadOptions) -> Iterator[Parcel]:
    try:
        return _parcels(entry.name, entry.json_walks(*_ARRAYS), options)
    except _TEXT_FAULTS:
        if not _is_in_lines(entry):
            raise
    return _parcels(entry.name, partial(_lines, entry), options)


def _parcels(
    name: str, walk: Callable[[], Iterable[Record]], options: ReadOptions
) -> Iterator[Parcel]:
    """A first pass settles what holds for the whole file: its ids and its reference system."""
    walk = partial(_with_ribbons, walk) if keeps_lines(options) else walk
    survey = _Survey()
    features = _features(map(survey.note, walk()), options.id_field)
    has_ids = are_ids((f.key for f in features if not f.is_damaged), options.id_field)
    deque(features, maxlen=0)
    if survey.from_qupath and options.y_axis == "auto":
        options = replace(options, y_axis="down")
    crs = survey.crs(options)

    def records() -> Iterator[tuple[Any, ...]]:
        for number, feature in enumerate(_features(walk(), options.id_field)):
            key, geometry, properties, size = feature
            # A damaged line goes under the file's name, so that an index keeps what it once gave.
            id = name if feature.is_damaged else f"{name}#{key if has_ids else number}"
            yield size, id, _arrays(geometry), properties, crs, options

    return in_parcels(_items, records())


def _with_ribbons(walk: Callable[[], Iterable[Record]]) -> Iterator[Record]:
    for record in walk():
        match record.value.get("geometry", record.value) if isinstance(record.value, dict) else 0:
            case {"type": "LineString" | "MultiLineString"} as geometry:
                with suppress(InputError, LookupError, TypeError, ValueError, ShapelyError):
                    geometry |= json.loads(shapely.to_geojson(area_of(shape(geometry))))
        yield record


def _lines(entry: Opened) -> Iterator[Record]:
    with entry.open() as file:
        yield from json_lines(file)


def _is_in_lines(entry: Opened) -> bool:
    """Whether a file that is not valid as a whole mostly has a feature a line."""
    values = (record.value for record in islice(_lines(entry), _SAMPLED_LINES))
    with suppress(InputError):  # a line is too long
        typed = [isinstance(value, dict) and _is_typed(value) for value in values]
        return 2 * sum(typed) >= len(typed) > 0
    return False


def _is_typed(value: dict[str, Any]) -> bool:
    return bool(_TYPES.fullmatch(str(value.get("type"))) or _polygons(value.get("geometry")))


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
            with suppress(LookupError, TypeError, ValueError, OverflowError):
                ring = _polygons(value.get("geometry", value))[0][0]
                sample = map(_X_AND_Y, ring[:: len(ring) // 16 + 1])
                on_globe = all(abs(float(x)) < 360.1 and abs(float(y)) < 90.1 for x, y in sample)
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


def _features(records: Iterable[Record], id_field: str | None) -> Iterator[_Feature]:
    """Each geometry of a collection that is a whole file counts as a feature."""
    for array, value, size, _, _ in records:
        feature = value if isinstance(value, dict) else {}
        if array is None and any(feature.get(name) == [] for name in _ARRAYS):
            continue
        is_bare = "coordinates" in feature or "geometries" in feature
        geometry = value if is_bare or isinstance(value, InputError) else feature.get("geometry")
        properties = found if isinstance(found := feature.get("properties"), dict) else {}
        own = feature.get("id")
        key = properties.get(id_field, own if id_field == "id" else None) if id_field else own
        yield _Feature(key, geometry, properties, size)


def _arrays(geometry: Any) -> list[Polygon] | InputError:
    """Its polygons, or why it has none. Arrays wait for a worker in far less memory than lists."""
    match geometry:
        case InputError():
            return geometry
        case None:
            return InputError("it has no geometry")
        case {"type": "Point" | "MultiPoint" | "LineString" | "MultiLineString" as kind}:
            return InputError(f"it is a {kind}, which has no area")
    try:
        polygons = [[*map(_points, rings)] for rings in _polygons(geometry)]
    except (LookupError, TypeError, ValueError, OverflowError):
        return InputError("its rings are not lists of pairs of numbers")
    return polygons or InputError("its geometry holds no GeoJSON polygon")


def _items(id: str, polygons: list[Polygon] | InputError, *rest: Any) -> Iterable[Item | Skipped]:
    if isinstance(polygons, InputError):
        return [Skipped(id, str(polygons))]
    return map_items(id, polygons, *rest)


def _points(ring: list[Any]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(map(_X_AND_Y, ring)), float).reshape(-1, 2)


def _polygons(geometry: Any) -> list[Any]:
    match geometry:
        case {"type": "Polygon", "coordinates": [_, *_] as rings}:
            return [rings]
        case {"type": "MultiPolygon", "coordinates": list(polygons)}:
            return [*filter(None, polygons)]
        case {"geometries": list(members)}:
            return [polygon for member in members for polygon in _polygons(member)]
    return []
