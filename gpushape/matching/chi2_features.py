"""Short vectors for histogram values, whose half squared distances are the values' χ².

½(a - b)²/(a + b) = ½(a + b) - 2ab/(a + b), and the last term is a positive semi-definite table
whose eigenvalues fall geometrically. Its leading eigenvectors are the features.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor

MAX_LEVELS = 1024  # different values that a table holds
TABLE_ERROR = 5e-4  # relative, for any two values, and so for any sum
HALF_BINS = 256  # rounding to half precision averages out over this many bins


@lru_cache(maxsize=64)
def feature_table(values: tuple[float, ...], rank: int | None = None) -> Tensor:
    """float64 [L,r] for L ascending values. By default r is the least that meets `TABLE_ERROR`."""
    x = torch.tensor(values, dtype=torch.float64, device="cpu")
    total, root = (x[:, None] + x).clamp(min=1e-300), x.sqrt()
    strength, modes = torch.linalg.eigh(2 * root[:, None] * root / total)  # has a unit diagonal
    table = (root[:, None] * modes * strength.clamp(min=0).sqrt()).flip(1)
    if rank is not None:
        return table[:, :rank] * table[-1, :rank].sign()
    exact = (x[:, None] - x).square() / total
    missing = exact.clone()
    for used, column in enumerate(table.T, 1):
        missing -= (column[:, None] - column).square()
        if (missing <= TABLE_ERROR * exact + 1e-13 * total).all():
            return table[:, :used]
    return table


@dataclass(frozen=True)
class Features:
    """The tables for two sets of histograms. Bins that stay low get shorter vectors."""

    first: Tensor  # int16 [M,K]: each entry's place among the values that occur
    second: Tensor  # int16 [N,K]
    groups: list[tuple[Tensor, Tensor]]  # bins [G], and their table [G,L,r]
    unit: float  # the χ² that a half squared distance of 1 stands for
    dtype: torch.dtype

    @classmethod
    def fit(cls, a: Tensor, b: Tensor, weights: Tensor | None) -> Self | None:
        """None if the histograms take too many different values."""
        found = _levels(a if b is a else torch.cat([a, b]))
        if found is None or not 1 < len(found[0]) <= max(256, len(a) + len(b)):
            return None
        values, places = found
        # A GPU may be set to round float32 products, which would spoil short histograms.
        on_gpu = torch.float16 if a.shape[1] >= HALF_BINS else torch.float64
        dtype = torch.float32 if a.is_cpu else on_gpu
        weights = torch.ones(a.shape[1], device=a.device) if weights is None else weights
        heaviest = float(weights.max())
        gain = (weights.double() / heaviest).sqrt() * (4096 / values[-1]) ** 0.5
        # Features count from each bin's usual value, which keeps the products small.
        usual = places[:: max(1, len(places) // 256)].float().mean(0).round().long()
        size_class = (places.amax(0).float() + 1).log2().ceil().cpu()
        groups = []
        for size in size_class.unique().tolist():
            bins = (size_class == size).nonzero()[:, 0].to(a.device)
            table = feature_table(tuple(values[: 1 << int(size)])).to(a.device)
            centred = (table - table[usual[bins], None]) * gain[bins, None, None]
            groups.append((bins, centred.to(dtype)))
        unit = heaviest * values[-1] / 4096
        return cls(places[: len(a)], places[len(places) - len(b) :], groups, unit, dtype)

    @property
    def row_bytes(self) -> int:
        return sum(table[:, 0].numel() for _, table in self.groups) * self.dtype.itemsize

    @property
    def doubt(self) -> float:
        """Distances below this share of a row's half squared norm have lost too many digits."""
        return 0.3 if self.dtype == torch.float16 else 0.02

    def of(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """[B,K] -> features [B,F], and their half squared norms [B]."""
        parts = []
        for bins, table in self.groups:
            first_row = torch.arange(len(bins), dtype=torch.int32, device=bins.device)
            rows = first_row * table.shape[1] + places.index_select(1, bins)
            parts.append(torch.nn.functional.embedding(rows, table.flatten(0, 1)).flatten(1))
        padding = -self.row_bytes % 32 // self.dtype.itemsize  # aligns rows for the tensor cores
        features = torch.cat([*parts, parts[0].new_zeros(len(places), padding)], 1)
        precise = torch.promote_types(self.dtype, torch.float32)
        return features, torch.linalg.vector_norm(
            features, dim=1, dtype=precise
        ).square().float() / 2

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        if self.dtype == torch.float16:
            return torch.mm(left, right.T, out_dtype=torch.float32)
        return (left @ right.T).float()


def _levels(histograms: Tensor) -> tuple[list[float], Tensor] | None:
    """The values that occur, and each entry's place among them."""
    top = float(histograms.max())
    if top < MAX_LEVELS and torch.equal(counts := histograms.short(), histograms):
        return list(range(int(top) + 1)), counts
    if len(histograms[:: max(1, histograms.numel() >> 16)].unique()) > MAX_LEVELS:
        return None
    values = histograms.unique()
    if len(values) > MAX_LEVELS:
        return None
    places = torch.searchsorted(values, histograms.contiguous(), out_int32=True)
    return values.tolist(), places.short()
