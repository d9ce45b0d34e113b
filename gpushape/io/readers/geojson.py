"""GeoJSON: the polygons of each feature."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from gpushape.errors import InputError
from gpushape.io.entries import Opened
from gpushape.io.items import Item, Skipped, as_outline, attempt, record_ids
from gpushape.io.parsing.planar import project, within_globe
from gpushape.io.parsing.polygons import Polygon, polygon_items
from gpushape.options import ReadOptions

_AREAS = ("Polygon", "MultiPolygon", "GeometryCollection")
_IN_DEGREES = re.compile(r"CRS:?(84|83|27)|EPSG\D[\d./:]*?(?<!\d)4\d{3}(?!\d)", re.IGNORECASE)


def recognises(entry: Opened) -> bool:
    if isinstance(document := entry.json, list):  # a bare list of features, as QuPath writes
        return any(isinstance(v, dict) and v.get("type") == "Feature" for v in document[:8])
    kinds = ("FeatureCollection", "Feature", *_AREAS)
    return isinstance(document, dict) and document.get("type") in kinds


def read(entry: Opened, options: ReadOptions) -> Iterator[Item | Skipped]:
    if find_spec("shapely") is None:
        raise InputError("GeoJSON files need the `geo` extra: pip install shapely")
    features = _features(document := entry.json)
    shapes: dict[str, tuple[list[Polygon], dict[str, Any]]] = {}
    ids = record_ids(entry.name, [feature.get("id") for feature in features])
    for id, feature in zip(ids, features, strict=True):
        properties = feature.get("properties")
        try:
            polygons = _polygons(feature.get("geometry"))
            shapes[id] = polygons, properties if isinstance(properties, dict) else {}
        except InputError as error:
            yield Skipped(id, str(error))

    # The standard says degrees, but files in metres or pixels often name no other system either.
    crs = document.get("crs") if isinstance(document, dict) else None
    on_globe = [within_globe(polygons[0][0]) for polygons, _ in shapes.values()]
    in_degrees = bool(_IN_DEGREES.search(str(crs))) if crs else 2 * sum(on_globe) > len(on_globe)
    for id, (polygons, properties) in shapes.items():
        yield from attempt(_items, id, polygons, properties, in_degrees, options)


def _features(document: Any) -> list[dict[str, Any]]:
    if isinstance(document, dict):
        if document["type"] in _AREAS:
            return [{"geometry": document}]
        document = [document] if document["type"] == "Feature" else document.get("features")
    if not isinstance(document, list):
        raise InputError("its features are not a list")
    return [feature if isinstance(feature, dict) else {} for feature in document]


def _polygons(geometry: Any) -> list[Polygon]:
    match geometry:
        case {"type": "Polygon", "coordinates": list(rings)}:
            return [_rings(rings)]
        case {"type": "MultiPolygon", "coordinates": [_, *_] as parts}:
            return [_rings(rings) for rings in parts]
        case {"type": "GeometryCollection", "geometries": list(members)}:
            areas = [m for m in members if isinstance(m, dict) and m.get("type") in _AREAS[:2]]
            if areas:
                return [polygon for member in areas for polygon in _polygons(member)]
        case None:
            raise InputError("it has no geometry")
        case {"type": str(kind)} if kind not in _AREAS:
            raise InputError(f"it is a {kind[:40]}, which has no area")
    raise InputError("its geometry holds no polygon")


def _rings(rings: Any) -> Polygon:
    try:
        pairs = [[(x, y) for x, y, *_ in ring] for ring in rings]
    except (TypeError, ValueError):
        raise InputError("its rings are not lists of positions") from None
    return [as_outline(ring) for ring in pairs or [[]]]


def _items(
    id: str, polygons: list[Polygon], fields: dict[str, Any], in_degrees: bool, options: ReadOptions
) -> Iterator[Item]:
    import shapely

    if in_degrees:
        centre = polygons[0][0][:-1]
        polygons = [[project(ring, centre) for ring in polygon] for polygon in polygons]
    if len(polygons) > 1:  # parts that touch or overlap are one
        pieces = shapely.make_valid([shapely.Polygon(shell, holes) for shell, *holes in polygons])
        united = shapely.get_parts(shapely.get_parts(shapely.union_all(pieces)))
        areas = (part for part in united if part.geom_type == "Polygon")
        polygons = [list(map(shapely.get_coordinates, shapely.get_rings(part))) for part in areas]
        if not polygons:
            raise InputError("its outline has zero area")
    flipped = [[ring * (1, options.y_sign("up")) for ring in polygon] for polygon in polygons]
    return polygon_items(id, flipped, options.objects, fields)
