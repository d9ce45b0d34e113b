"""A table of measurements, and its making from shapes that are in hand."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.tiling import parallel_tiles
from gpushape.descriptors.fourier import normalized
from gpushape.descriptors.measures import VERTEX_BYTES, Measures
from gpushape.errors import InputError
from gpushape.geometry.regions import Regions
from gpushape.io.fields import table_fields
from gpushape.io.items import Skipped
from gpushape.io.placement import Placement
from gpushape.tables import POSITIONS, Table, Tabular, with_gaps

MOST_HARMONICS = 1000


@dataclass
class Measurements(Tabular):
    """A row for each shape. `measurements["solidity"]` is one column, as a tensor."""

    ids: list[str | int]
    measures: Measures = field(repr=False)
    metadata: list[dict[str, Any]] = field(repr=False)
    skipped: list[Skipped] = field(default_factory=list)
    several_objects: int = 0  # shapes that are only the largest of several
    passed_over: Counter[str] = field(default_factory=Counter)  # files without a reader, by suffix

    @property
    def fourier(self) -> Tensor:
        """The elliptic Fourier coefficients a, b, c and d: float64 [B,harmonics,4]."""
        return self.measures.fourier

    def columns(self) -> dict[str, Tensor]:
        named = {n: c for n, c in vars(self.measures).items() if c is not None and c.ndim == 1}
        for order, harmonic in enumerate(self.fourier.unbind(1), 1):
            named |= {f"efd_{n}{order}": c for n, c in zip("abcd", harmonic.T, strict=True)}
        return named

    def __getitem__(self, name: str) -> Tensor:
        if name not in (columns := self.columns()):
            raise InputError(f"there is no measure {name!r}; choose from {', '.join(columns)}")
        return columns[name]

    def __len__(self) -> int:
        return len(self.ids)

    def table(self) -> Table:
        arrays = {name: column.cpu().numpy() for name, column in self.columns().items()}
        lists = {name: with_gaps(array) for name, array in arrays.items()}
        types = {name: type(array.dtype.type().item()) for name, array in arrays.items()}
        details = list(map(table_fields, self.ids, self.metadata))
        return Table({"id": self.ids, **lists}, {"": details}, types)

    def finished(self, normalize: bool) -> Self:
        """With the coefficients normalized, if that is wanted."""
        fourier = normalized(self.fourier) if normalize else self.fourier
        return replace(self, measures=replace(self.measures, fourier=fourier))

    def select(self, rows: Sequence[int]) -> Self:
        ids, metadata = [self.ids[row] for row in rows], [self.metadata[row] for row in rows]
        chosen = torch.tensor(rows, dtype=torch.int64, device=self.measures.device)
        return replace(self, ids=ids, measures=self.measures[chosen], metadata=metadata)

    @classmethod
    def cat(cls, parts: Sequence[Self]) -> Self:
        whole = cls([], Measures.cat([part.measures for part in parts]), [])
        for part in parts:
            for name in vars(part).keys() - {"measures"}:
                vars(whole)[name] += vars(part)[name]
        return whole


def measures_of(regions: Regions, placements: Sequence[Placement], harmonics: int) -> Measures:
    """In the coordinates of the sources. `placements` is empty, or has one for each shape."""
    if not (isinstance(harmonics, Integral) and 0 <= harmonics <= MOST_HARMONICS):
        raise InputError(f"harmonics is a whole number up to {MOST_HARMONICS:,}, not {harmonics!r}")
    vertices = regions.vertices()
    if any(placement.y_sign < 0 for placement in placements):
        signs = vertices.values.new_tensor([(1, placement.y_sign) for placement in placements])
        regions = regions.with_vertices(vertices.values * signs[vertices.rows()])
    weights = (VERTEX_BYTES * vertices.counts).tolist()
    tiles = parallel_tiles(
        lambda tile: Measures.of(regions[tile], harmonics), len(regions), weights, regions.device
    )
    measures = Measures.cat(tiles)
    projected = any(placement.centre for placement in placements)
    return _on_the_globe(measures, regions, placements) if projected else measures


def _on_the_globe(
    measures: Measures, regions: Regions, placements: Sequence[Placement]
) -> Measures:
    """Centroids and boxes go back to longitude and latitude. Lengths stay in metres."""
    places = torch.stack([getattr(measures, name) for name in POSITIONS], 1).cpu().numpy()
    vertices = regions.vertices().to("cpu")
    runs = np.split(vertices.values.numpy(), vertices.bounds()[1:-1].tolist())
    for row, placement in enumerate(placements):
        if placement.centre and not np.isnan(places[row, 0]):
            points = placement._replace(y_sign=1).restore(np.vstack([places[row, :2], runs[row]]))
            places[row] = np.concatenate([points[0], points[1:].min(0), points[1:].max(0)])
    columns = torch.from_numpy(places).to(measures.device).T
    return replace(measures, **dict(zip(POSITIONS, columns, strict=True)))
