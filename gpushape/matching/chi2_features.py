"""Short vectors for histogram values, whose half squared distances are the values' χ².

½(a - b)²/(a + b) = ½(a + b) - 2ab/(a + b), and the last term is a positive semi-definite table
whose eigenvalues fall geometrically. Its leading eigenvectors are the features.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.ragged import spread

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
    """The look-up table for two sets of histograms. Bins that stay low get shorter vectors.

    Features are kept in eight-byte words, so that looking them all up is one plain gather.
    """

    first: Tensor  # int16 [M,K]: each entry's place among the L values that occur
    second: Tensor  # int16 [N,K]
    words: Tensor  # int64 [L,W]
    word_bins: Tensor  # int64 [W]: the bin that each word belongs to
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
        per_word = 8 // dtype.itemsize
        tables, lengths = _tables(tuple(values), per_word, a.device)
        size_class = (places.amax(0).double() + 0.5).log2().ceil().clamp(min=0).long()
        word_bins, nth = spread(lengths[size_class])
        table = tables[size_class[word_bins], nth]  # [W,L,per_word]

        # Features count from each bin's usual value, which keeps the products small.
        usual = places[:: max(1, len(places) // 256)].float().mean(0).round().long()
        table -= table.take_along_dim(usual[word_bins, None, None], 1)
        unit = values[-1] / 4096  # well inside the range of half precision
        if weights is not None:
            unit *= (heaviest := float(weights.max()))
            table *= (weights / heaviest).sqrt()[word_bins, None, None]
        table = (table * (4096 / values[-1]) ** 0.5).to(dtype).view(torch.int64)[..., 0]
        padding = (0, -len(word_bins) % 4)  # aligns rows for the tensor cores
        words, word_bins = F.pad(table.T, padding).contiguous(), F.pad(word_bins, padding)
        return cls(places[: len(a)], places[len(places) - len(b) :], words, word_bins, unit, dtype)

    @property
    def row_bytes(self) -> int:
        return 8 * len(self.word_bins)

    @property
    def doubt(self) -> float:
        """Distances below this share of a row's half squared norm have lost too many digits."""
        return 0.3 if self.dtype == torch.float16 else 0.02

    def of(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """[B,K] -> features [B,F], and their half squared norms [B]."""
        levels = places.gather(1, self.word_bins.expand(len(places), -1))
        features = self.words.gather(0, levels.long()).view(self.dtype)
        precise = torch.promote_types(self.dtype, torch.float32)
        norms = torch.linalg.vector_norm(features, dim=1, dtype=precise)
        return features, norms.square().float() / 2

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        if self.dtype == torch.float16:
            return torch.mm(left, right.T, out_dtype=torch.float32)
        return (left @ right.T).float()


@lru_cache(maxsize=16)
def _tables(
    values: tuple[float, ...], per_word: int, device: torch.device
) -> tuple[Tensor, Tensor]:
    """For bins within the first 1, 2, 4... values: features [C,words,L,per_word], words [C]."""
    ranked = [feature_table(values[: 1 << c]) for c in range((len(values) - 1).bit_length() + 1)]
    lengths = [-(-table.shape[1] // per_word) for table in ranked]
    tables = torch.zeros(len(ranked), len(values), max(lengths) * per_word, dtype=torch.float64)
    for padded, table in zip(tables, ranked, strict=True):
        padded[: len(table), : table.shape[1]] = table
    by_word = tables.unflatten(2, (-1, per_word)).transpose(1, 2).contiguous()
    return by_word.to(device), torch.tensor(lengths, device=device)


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
