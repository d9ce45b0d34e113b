"""From a record's polygons to items, by the rule for noise that masks follow too."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpushape.geometry.rings import NOISE
from gpushape.io.items import Item
from gpushape.options import Objects

Polygon = list[np.ndarray]  # the outer ring [P,2], then the holes


def polygon_items(
    id: str, polygons: list[Polygon], objects: Objects, metadata: dict[str, Any]
) -> Iterator[Item]:
    """One item with all the parts, one with the largest, or one for each."""
    areas = [enclosed(polygon[0]) for polygon in polygons]
    largest = max(areas)
    parts = [p for p, area in zip(polygons, areas, strict=True) if area * NOISE >= largest]
    if objects == "each" and len(polygons) > 1:  # as a shape of its own, an islet is no noise
        for number, part in enumerate(polygons, 1):
            yield _item(f"{id}#{number}", [part], dict(metadata), 1)
    elif objects == "largest":
        yield _item(id, [polygons[areas.index(largest)]], metadata, len(parts))._replace(
            whole=False
        )
    else:
        yield _item(id, parts, metadata, len(parts))


def nested(rings: list[np.ndarray]) -> list[Polygon]:
    """Sorts rings that do not cross into parts and their holes."""
    polygons: list[Polygon] = []
    for ring in sorted(rings, key=enclosed, reverse=True):
        around = (p for p in polygons if sum(_encloses(r, ring[0]) for r in p) == 1)
        if (owner := next(around, None)) is None:
            polygons.append([ring])
        else:
            owner.append(ring)
    return polygons


def enclosed(ring: np.ndarray) -> float:
    x, y = (ring - ring[0]).T
    return abs(float(x[:-1] @ y[1:] - y[:-1] @ x[1:])) / 2


def _item(id: str, polygons: list[Polygon], metadata: dict[str, Any], parts: int) -> Item:
    rings = [(r, -enclosed(r) if n else enclosed(r)) for p in polygons for n, r in enumerate(p)]
    area = abs(sum(signed for _, signed in rings))
    main, largest = rings.pop(max(range(len(rings)), key=lambda n: rings[n][1]))
    others = [ring for ring in rings if abs(ring[1]) * NOISE >= largest > 0]
    facts = {"area": area, "holes": sum(signed < 0 for _, signed in others), "parts": parts}
    return Item(id, main, metadata, facts=facts, others=others)


def _encloses(ring: np.ndarray, point: np.ndarray) -> bool:
    offsets = (ring - point) @ [1, 1j]
    return bool(abs(np.angle(np.roll(offsets, -1) * offsets.conj()).sum()) > np.pi)
