"""A map of a neighbour graph: linked nodes attract, and random pairs repel, as in UMAP."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gpushape.compute.tiling import map_rows
from gpushape.matching.cells import sample

_EPOCHS, _REPULSION = 400, 20
_TIES, _PULLS, _PUSHES = 32, 2, 8  # links drawn for a node; those used in an epoch; strangers
_STRIDE = 13  # shares no factor with _TIES, so that it visits them all, but out of order
_SURVEYED = 1 << 14  # codes that give the starting plane


def layout(links: sparse.csr_array, codes: Tensor, group: np.ndarray) -> Tensor:
    """Places float32 [N,2] within [0, 1], at one scale on both axes. Every node needs a link.

    The nodes of a `group` start together, or a large map would freeze with its groups in pieces.
    """
    count, ties = len(codes), torch.from_numpy(_drawn_ties(links)).to(codes.device)
    places = _start(_principal_plane(codes), torch.from_numpy(group).to(codes.device))
    shuffled = sample(count, count).to(codes.device)
    shifts = np.random.default_rng(0).integers(count, size=(_EPOCHS, _PUSHES))
    for epoch, own_shifts in enumerate(shifts.tolist()):
        force = torch.zeros_like(places)
        for tie in range(epoch * _PULLS, (epoch + 1) * _PULLS):
            gap = places.gather(1, ties[tie * _STRIDE % _TIES].expand(2, -1)).sub_(places)
            force.addcdiv_(gap, _squared(gap).add_(1), value=2 / _PULLS)
        strangers = places.index_select(1, shuffled).repeat(1, 2)
        for shift in own_shifts:
            gap = strangers[:, shift : shift + count] - places
            squared = _squared(gap)
            force.addcdiv_(gap, (squared + 1).mul_(squared.add_(0.1)), value=-_REPULSION / _PUSHES)
        places.add_(force, alpha=1 - epoch / _EPOCHS)
    low, high = places.aminmax(dim=1, keepdim=True)
    return ((places - (low + high) / 2) / (high - low).max().clamp(min=1e-9) + 0.5).clamp_(0, 1).T


def _start(plane: Tensor, group: Tensor) -> Tensor:
    sums = plane.new_zeros(2, int(group.max()) + 1).index_add_(1, group, plane)
    return (sums / group.bincount().clamp(min=1))[:, group] * len(group) ** 0.25 + plane / 2


def _squared(gaps: Tensor) -> Tensor:
    return (gaps[0] * gaps[0]).addcmul_(gaps[1], gaps[1])


def _drawn_ties(links: sparse.csr_array) -> np.ndarray:
    """int64 [_TIES,N]: each node's partners, as often as their links are heavy."""
    running = np.concatenate([[0], links.data.cumsum()])
    start, stop = running[links.indptr[:-1]], running[links.indptr[1:]]
    shares = (np.arange(_TIES) + 0.5) / _TIES
    places = (np.searchsorted(running, start + share * (stop - start)) - 1 for share in shares)
    return np.stack([links.indices[at] for at in places], dtype=np.int64)


def _principal_plane(codes: Tensor) -> Tensor:
    """float32 [2,N] of unit spread. It gives the map its broad order."""
    some = codes[sample(len(codes), _SURVEYED)].double().cpu()
    axes = torch.linalg.eigh(some.T.cov(correction=0)).eigenvectors[:, -2:].flip(1)
    axes = (axes * axes.sum(0).sign()).to(codes.device)
    plane = map_rows(lambda rows: rows.double() @ axes, codes, 8 * codes.shape[1])
    return (plane / plane.std(0, correction=0).max().clamp(min=1)).T.float().contiguous()
