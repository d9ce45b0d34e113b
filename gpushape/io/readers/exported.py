"""The rows of a Parquet file that `export` wrote."""

import operator
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

import shapely

from gpushape.io.items import Item, as_outline
from gpushape.io.maps.placing import crs_name, placed_items
from gpushape.io.parsing.polygons import region_of
from gpushape.options import ReadOptions

COLUMNS = ("code", "outline", "rings", "crs", "y_axis")


def recognises(columns: Collection[str]) -> bool:
    return "outline" in columns and "rings" in columns


def items(id: str, outline: Any, fields: dict[str, Any], options: ReadOptions) -> Iterator[Item]:
    """Rings are combined by the even-odd rule, since a hole may graze the resampled outline."""
    others = fields.get("rings") or []
    rings = [*map(as_outline, [outline, *others] if isinstance(others, list) else [others])]
    regions = [region_of([[ring]]) for ring in rings] if len(rings) > 1 else None
    geometry = reduce(operator.xor, regions) if regions else shapely.Polygon(rings[0])
    if options.y_axis == "auto":
        options = replace(options, y_axis="up" if fields.get("y_axis") == "up" else "down")
    own = {
        name.removeprefix("metadata."): value
        for name, value in fields.items()
        if name not in (*COLUMNS, "id", "source_id") and value is not None
    }
    crs = fields.get("crs")
    return placed_items(id, geometry, own, crs_name(crs) if crs else None, options)
