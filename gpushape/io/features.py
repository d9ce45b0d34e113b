"""The inputs in memory that are no arrays: COCO's dicts, geometries, and geopandas' tables."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import shapely
from torch import Tensor

from gpushape.errors import InputError
from gpushape.geometry.arrays import as_numpy
from gpushape.io.items import NO_PIXELS, Item, Skipped, attempt
from gpushape.io.maps.placing import geometry_items
from gpushape.io.readers.arrays import array_items
from gpushape.io.readers.coco import segmentation_items
from gpushape.options import ReadOptions

# The reasons that mean an empty input, not a damaged one.
EMPTY = ("the mask is empty", "its outline has zero area", "it has no geometry")

_NO_METADATA = ("segmentation", "area")  # COCO's area would hide the measured one


@dataclass(frozen=True)
class Features:
    arrays: Any  # what was given, with blanks for the features; empty if all are features
    values: dict[int, Any] = field(default_factory=dict)  # by their places among the inputs
    metadata: dict[int, dict[str, Any]] = field(default_factory=dict)
    ids: list[str | int] | None = None
    crs: Any = None

    @classmethod
    def among(cls, given: Any, id_field: str | None) -> Self:
        geopandas = sys.modules.get("geopandas")  # whoever has such a table has imported it
        if geopandas and isinstance(given, geopandas.GeoSeries | geopandas.GeoDataFrame):
            found = cls._of_table(
                geopandas.GeoDataFrame(geometry=given) if given.ndim == 1 else given
            )
        else:
            found = cls._of_list([given] if _is_feature(given) else given)
        return found._named_by(id_field) if id_field and found.values else found

    def items(self, options: ReadOptions) -> Iterator[Item | Skipped]:
        """Their ids are their places."""
        shapes = {}
        for row, value in self.values.items():
            if isinstance(value, Mapping):
                yield from attempt(_dict_items, str(row), value, self.metadata[row], options)
            elif value is None or value.is_empty:
                yield Skipped(str(row), EMPTY[-1])
            else:
                shapes[row] = value
        if self.crs is None and options.y_axis == "auto":  # no map, so it lies as an outline does
            options = replace(options, y_axis="down")
        fields = [self.metadata[row] for row in shapes]
        yield from geometry_items(
            [*map(str, shapes)], [*shapes.values()], fields, self.crs, options
        )

    @classmethod
    def _of_list(cls, given: Any) -> Self:
        if not (isinstance(given, list | tuple) and any(map(_is_feature, given))):
            return cls(given)
        for row, value in enumerate(given):
            _check(row, value)
        values = {row: v for row, v in enumerate(given) if v is None or _is_feature(v)}
        metadata = {
            row: {k: v for k, v in value.items() if k not in _NO_METADATA and np.isscalar(v)}
            if isinstance(value, Mapping) and "segmentation" in value
            else {}
            for row, value in values.items()
        }
        arrays = [NO_PIXELS if row in values else value for row, value in enumerate(given)]
        return cls(arrays if len(values) < len(given) else [], values, metadata)

    @classmethod
    def _of_table(cls, frame: Any) -> Self:
        if frame.active_geometry_name is None:
            raise InputError("the GeoDataFrame has no active geometry; call its set_geometry")
        columns = frame.select_dtypes(exclude="geometry")
        names, present = list(map(str, columns)), columns.notna().to_numpy().tolist()
        metadata = [
            {name: _plain(v) for name, v, kept in zip(names, row, flags, strict=True) if kept}
            for row, flags in zip(columns.to_numpy(object).tolist(), present, strict=True)
        ]
        labels = frame.index.tolist()
        chosen = any(frame.index.names) or not all(isinstance(label, int) for label in labels)
        ids = list(map(_as_id, labels)) if chosen else None
        return cls([], dict(enumerate(frame.geometry)), dict(enumerate(metadata)), ids, frame.crs)

    def _named_by(self, name: str) -> Self:
        keys = [
            self.metadata.get(row, {}).get(name) for row in range(len(self.arrays or self.values))
        ]
        if None in keys:
            raise InputError(f"item {keys.index(None)} has no field {name!r} to take its id from")
        return replace(self, ids=list(map(_as_id, keys)))


def _is_feature(value: Any) -> bool:
    return isinstance(value, Mapping | shapely.Geometry)


def _check(row: int, value: Any) -> None:
    if isinstance(value, Mapping) and not ("counts" in value or "segmentation" in value):
        raise InputError(
            f"item {row} is a dict without COCO's counts or a segmentation; "
            "for a GeoJSON geometry, pass shapely.geometry.shape(geometry)"
        )
    if np.isscalar(value):
        raise InputError(
            f"item {row} is {value!r}, which is no shape; "
            "for one row of a GeoDataFrame, pass frame.iloc[[row]]"
        )


def _dict_items(
    id: str, given: Mapping[str, Any], metadata: dict[str, Any], options: ReadOptions
) -> Iterator[Item | Skipped]:
    """Run lengths, or an annotation that holds those, polygons or a mask."""
    shape = given.get("segmentation", given)
    if isinstance(shape, np.ndarray | Tensor) and shape.ndim == 2 and min(shape.shape) > 1:
        return array_items(id, as_numpy(shape), options, metadata)
    if isinstance(shape, Mapping):
        shape = {key: _plain(shape.get(key)) for key in ("size", "counts")}
    return segmentation_items(id, _plain(shape), {}, metadata, options)


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _as_id(label: Any) -> str | int:
    label = _plain(label)
    if isinstance(label, list):  # of a MultiIndex, such as ("way", 7)
        return "/".join(map(str, label))
    return label if type(label) is int else str(label)
