"""χ² distances between histograms: ½ Σ (a - b)² / (a + b).

Where bins take few different values, as counts do, the χ² of two values is half the squared
distance between two short vectors that a table can hold. A whole matrix of distances is then one
matrix product, which is a GPU's quickest work.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import all_pairs, map_tiles, pair_matrix
from gpushape.errors import InputError
from gpushape.geometry.arrays import Array
from gpushape.matching.chi2_features import Features

_FEW_TERMS = {"cuda": 1 << 29}  # fewer do not repay the table; on a CPU, no number does


@cpu_for_mps
def chi2(a: Array, b: Array | None = None) -> Tensor:
    """Compares histograms by χ²: every row of `a` [M,K] with every row of `b` [N,K], or of `a`.

    The result is never negative, exactly 0 for equal rows, and within 1e-3 relative of float64.

    >>> chi2(torch.tensor([[4, 0], [0, 4]])).tolist()
    [[0.0, 4.0], [4.0, 0.0]]
    """
    first = _as_histograms(a)
    second = first if b is None or b is a else _as_histograms(b).to(first.device)
    if first.ndim != 2 or second.ndim != 2 or first.shape[1] != second.shape[1]:
        raise InputError(
            f"expected [M,K] and [N,K], got {list(first.shape)} and {list(second.shape)}"
        )
    if first.numel() and second.numel():
        low, high = torch.stack(
            [x.double() for h in (first, second) for x in h.aminmax()]
        ).aminmax()
        if not (low >= 0 and high < 1e18):
            raise InputError("histograms must hold numbers from 0 to 1e18, and no NaN")
    return weighted_chi2(first, second)


def _as_histograms(rows: Array) -> Tensor:
    histograms = torch.as_tensor(rows).detach()
    unsigned = not histograms.dtype.is_signed and histograms.dtype != torch.uint8
    return histograms.double() if unsigned else histograms  # torch has few operations for those


def weighted_chi2(a: Tensor, b: Tensor, weights: Tensor | None = None) -> Tensor:
    """χ² with a weight [K] on each bin, for histograms that are known to be sound."""
    terms = len(a) * len(b) * a.shape[1]
    direct = terms <= _FEW_TERMS.get(a.device.type, terms) or min(len(a), len(b)) < 16
    with torch.autocast(a.device.type, enabled=False):
        features = None if direct else Features.fit(a, b, weights)
        if features is None:
            return chi2_by_formula(a, b, weights)
        return _chi2_by_product(a, b, weights, features)


@accelerated("chi2", lambda a, b, _: 2e-9 * a.numel() * len(b))
def chi2_by_formula(a: Tensor, b: Tensor, weights: Tensor | None) -> Tensor:
    return all_pairs(partial(paired_chi2, weights=weights), a, b, 64 * a.shape[1])


def _chi2_by_product(a: Tensor, b: Tensor, weights: Tensor | None, features: Features) -> Tensor:
    def band(rows: slice) -> Callable[[slice], Tensor]:
        left, left_norms = features.of(features.first[rows])

        def block(columns: slice) -> Tensor:
            right, right_norms = features.of(features.second[columns])
            result = features.products(left, right)
            torch.sub(left_norms[:, None], result, out=result).add_(right_norms)
            # The product cancels for close rows, so those are measured directly.
            i, j = (result <= features.doubt * left_norms[:, None]).nonzero().T
            result.mul_(features.unit)[i, j] = chi2_of_pairs(a[rows], b[columns], i, j, weights)
            return result

        return block

    return pair_matrix(band, (len(a), len(b)), features.row_bytes, a.device, symmetric=b is a)


def paired_chi2(a: Tensor, b: Tensor, candidates: Tensor, weights: Tensor | None = None) -> Tensor:
    """By the formula itself, from each of `a` to its own candidates [M,C] in `b`: [M,C]."""
    rows = torch.arange(len(a), device=a.device).repeat_interleave(candidates.shape[1])
    return chi2_of_pairs(a, b, rows, candidates.flatten(), weights).view(candidates.shape)


@accelerated("chi2", lambda a, b, rows, *_: 2e-9 * len(rows) * a.shape[1])
def chi2_of_pairs(
    a: Tensor, b: Tensor, rows: Tensor, columns: Tensor, weights: Tensor | None
) -> Tensor:
    """χ² between `a[rows]` and `b[columns]`, pair by pair: float32 [P]."""
    dtype = working_dtype(a, b)

    def measure(tile: slice) -> Tensor:
        x, y = a[rows[tile]].to(dtype), b[columns[tile]].to(dtype)
        gap = x - y
        terms = (gap / x.add_(y).clamp_(min=torch.finfo(dtype).tiny)).mul_(gap)
        return (terms if weights is None else terms.mul_(weights)).sum(1).float() / 2

    return map_tiles(measure, len(rows), 64 * a.shape[1], a.device)


def working_dtype(a: Tensor, b: Tensor) -> torch.dtype:
    """The narrowest float that holds both exactly, since nearly equal bins are subtracted."""
    fits = all(x.element_size() < 4 or x.dtype == torch.float32 for x in (a, b))
    return torch.float32 if fits else torch.float64
