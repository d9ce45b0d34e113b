"""Items of all kinds as `Regions`, in the coordinates in which they are traced."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch

from gpushape.compute.ragged import Ragged
from gpushape.geometry.arrays import as_arrays
from gpushape.geometry.regions import Regions
from gpushape.geometry.resample import vertices_of
from gpushape.io.items import Item


def regions_of(items: Sequence[Item]) -> tuple[Regions, int]:
    """One row an item, and how many left other parts out."""
    kinds = defaultdict(list)
    for row, item in enumerate(items):
        kinds[item.is_mask, item.whole].append(row)
    regions = Regions.cat(
        [_alike([items[r] for r in rows]) for rows in kinds.values()] or [_alike([])]
    )
    if len(kinds) > 1:
        regions = regions[np.argsort(np.concatenate(list(kinds.values())))]

    columns = {name: c.numpy() for name, c in vars(regions).items() if isinstance(c, torch.Tensor)}
    vertices = regions.vertices()
    z, bounds = torch.view_as_complex(vertices.values).numpy(), vertices.bounds().tolist()
    z += np.repeat([complex(*item.offset) for item in items], vertices.counts.numpy())
    for row, item in enumerate(items):
        for name in item.facts.keys() & columns.keys():
            columns[name][row] = item.facts[name]
        if item.grid:  # a drawing, whose pixels only stand in for its curves
            size, first = item.grid
            own = slice(bounds[row], bounds[row + 1])
            z[own] = z[own] * size + first
            columns["area"][row] *= size**2
            columns["pixels"][row] = False
    several = (columns["parts"] > 1) & np.array([not item.whole for item in items], bool)
    columns["parts"][several] = 1
    return regions, int(several.sum())


def _alike(items: list[Item]) -> Regions:
    if items and items[0].is_mask:
        return Regions.of_arrays(as_arrays([item.shape for item in items]), whole=items[0].whole)
    rings = as_arrays([ring for item in items for ring in _rings(item)])
    counts = torch.tensor([1 + len(item.others) for item in items], dtype=torch.int64)
    return Regions.of_rings(Ragged(counts, vertices_of(rings, 0, counts.device)))


def _rings(item: Item) -> list[np.ndarray]:
    """With holes running against the main ring, and parts with it."""
    if not item.others:
        return [item.shape]
    signed = (item.shape, 1), *item.others
    return [ring if _runs_forwards(ring) == (area > 0) else ring[::-1] for ring, area in signed]


def _runs_forwards(ring: np.ndarray) -> bool:
    x, y = (ring - ring[0]).T
    return bool(x[:-1] @ y[1:] > y[:-1] @ x[1:])
