"""Exact products of int8 matrices.

Integer arithmetic is what makes a distance the same on every device and in every batch, whatever
autocast and TF32 are set to. It is also the fastest arithmetic that recent hardware has.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor


def inner_products(a: Tensor, b: Tensor) -> Tensor:
    """int8 [M,D] and [N,D] -> int32 [M,N], for D a multiple of 8 and sums below 2²⁴."""
    rows, columns = len(a), len(b)
    if a.is_cuda and rows and columns:
        return torch._int_mm(_padded(a, 32), _padded(b, 32).T)[:rows, :columns]
    if a.is_cpu and cpu_has_int8():
        return torch._int_mm(_in_rows(a), _in_rows(b).T)
    with torch.autocast(a.device.type, enabled=False):
        return (a.float() @ b.float().T).int()


def batched_inner_products(a: Tensor, b: Tensor) -> Tensor:
    """int8 [B,M,D] and [B,N,D] -> int32 [B,M,N], for products too large to pay by the call."""
    if a.is_cpu and len(a) and cpu_has_int8():
        return torch.stack(list(map(inner_products, a, b)))
    with torch.autocast(a.device.type, enabled=False):
        return (a.float() @ b.float().mT).int()


def squared_norms(rows: Tensor) -> Tensor:
    """int8 [...,D] -> int32 [...]."""
    return rows.float().square_().sum(-1).int()


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """int8 [M,D] and [N,D] -> int32 [M,N]."""
    return (squared_norms(a)[:, None] + squared_norms(b)).sub_(inner_products(a, b), alpha=2)


@cache
def cpu_has_int8() -> bool:
    """Without these instructions torch multiplies int8 in a scalar loop."""
    has_vnni = torch.cpu.get_capabilities().get("avx512_vnni", False)
    return has_vnni and torch.backends.mkldnn.is_available()


def _padded(rows: Tensor, multiple: int) -> Tensor:
    """cuBLAS takes int8 in whole blocks only."""
    missing = -len(rows) % multiple
    return F.pad(rows, (0, 0, 0, missing)) if missing else rows.contiguous()


def _in_rows(matrix: Tensor) -> Tensor:
    """`contiguous` leaves a single row any stride, which `_int_mm` then silently misreads."""
    return matrix.contiguous().view(-1).view(matrix.shape)
