"""Specks, slivers and scattered parts. What is usual for a class, as for poles, is no fault."""

from collections.abc import Iterator

import numpy as np

from gpushape.index.analysis.audit.census import Census, Peers
from gpushape.index.analysis.audit.findings import Finding

# Each fault has a bound in itself, and one as a multiple of what its peers have.
_SPECK_PIXELS, _SMALLER, _SMALLER_EXACT = 10, 10, 10_000
_SLIVER_PIXELS, _NARROWER = 1.5, 3
_SLENDER, _MORE_SLENDER = 50, 4  # length over width
_PARTS, _MORE_PARTS = 4, 2
_SPARSE = 1 / 3  # parts that fill more of their box are a pattern, or an object behind bars
_FLUNG, _FARTHER = 0.75, 2  # a box's diagonal over all rings' length; one part stays below 0.5


def find_broken(census: Census, peers: Peers) -> Iterator[tuple[int, Finding]]:
    """Each with its row. The score grows with the factor by which a shape exceeds its bound."""
    area, pixelated, parts = census.area, census.pixelated, census.parts
    width = 2 * area / census.perimeter
    sides = np.diff(census.box, axis=1)[:, 0]
    diagonal = np.hypot(*sides.T)
    slenderness = np.minimum(diagonal, census.perimeter / 2) ** 2 / area
    flung = diagonal / census.boundary * (parts > 1)
    strewn = parts * (area < _SPARSE * sides.prod(1))

    def usual(values: np.ndarray, share: float = 0.5) -> np.ndarray:
        return peers.quantile(values, share)

    beside = Peers(census.picture)  # exact outlines have no pixels, and each map has its own unit
    speck = np.where(
        pixelated,
        (usual(area) / _SMALLER).clip(max=_SPECK_PIXELS),
        beside.quantile(area, 0.5) / _SMALLER_EXACT * (beside.classes >= 0),
    )
    narrow = (usual(width) / _NARROWER).clip(max=_SLIVER_PIXELS) * pixelated * (slenderness > 5)
    faults = {
        "a speck of area {area:.3g}": np.sqrt(speck / area),
        "a sliver, {width:.2g} pixels wide": narrow / width,
        "a sliver, {slenderness:.0f} times as long as wide": slenderness
        / (usual(slenderness, 0.75) * _MORE_SLENDER).clip(_SLENDER),
        "scattered in {parts:.0f} parts": strewn / (usual(parts, 0.9) * _MORE_PARTS).clip(_PARTS),
        "its {parts:.0f} parts lie far apart": flung / (usual(flung, 0.75) * _FARTHER).clip(_FLUNG),
    }
    reasons, excess = list(faults), np.stack(list(faults.values()))
    for row in np.flatnonzero((excess.max(0) > 1) & ~census.crowd).tolist():
        worst = excess[:, row].argmax()
        reason = reasons[worst].format(
            area=area[row], width=width[row], slenderness=slenderness[row], parts=parts[row]
        )
        score = 0.9 - 0.6 / excess[worst, row]
        yield row, Finding.of("broken", census.ids[row], None, float(score), reason)
