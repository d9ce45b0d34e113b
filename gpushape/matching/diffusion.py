"""The Locally Constrained Diffusion Process (LCDP): distances judged by shared neighbourhoods."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_tiles, tiled
from gpushape.errors import InputError
from gpushape.geometry.arrays import Array
from gpushape.matching.kinship import kinds

NEIGHBOURS = 17
# Diffusing among so many blurs smaller groups into each other. A second diffusion among a few keeps
# them apart; it is capped, because it cannot tell which of the other groups are near.
FEW_NEIGHBOURS, FEW_WEIGHT, FEW_CAP = 5, 0.3, 5.0
STEPS = 20
SPREAD = 0.4  # σ, as a share of the mean distance to the nearest neighbours
_ROUNDING = 0.01  # of the greatest distance; 1 - cosine can come out just below 0
_FAINTEST = 1e-30  # a weaker link counts as never reached
TIE_BREAK = 0.3  # the weight of the original distance, which orders the members of a cluster
FEW_SHAPES = 100  # fewer give diffusion little to go on, so the original distance counts more


@cpu_for_mps
def lcdp(
    distances: Array, k: int | None = None, steps: int = STEPS, spread: float = SPREAD
) -> Tensor:
    """Re-ranks distances [N,N] or [B,N,N], so that shapes linked by near neighbours draw closer.

    The default adapts to the size of the classes, and keeps each nearest match first. With `k`,
    which should be a little under the size of a class, it is the paper's form: one diffusion among
    that many neighbours. Row i of the result orders the shapes for query i, and is 0 for the query
    and its duplicates. Shapes that are never reached keep their old order.

    >>> lcdp(gpushape.pairwise(masks)).shape
    torch.Size([8, 8])
    """
    given = torch.as_tensor(distances).detach()
    if given.ndim not in (2, 3) or given.shape[-1] != given.shape[-2]:
        raise InputError(f"expected distances [N,N] or [B,N,N], but got {list(given.shape)}")
    if (k is not None and k < 1) or steps < 0 or not spread > 0:
        raise InputError(f"need k ≥ 1, steps ≥ 0 and spread > 0, not {k}, {steps} and {spread}")
    if not given.numel():
        return given.float()
    batch = given.float() if given.ndim == 3 else given.float()[None]
    if not (lowest := float(batch.amin())) >= 0:
        if not lowest > -_ROUNDING * float(batch.amax()):
            raise InputError("distances must not be negative or NaN")
        batch = batch.clamp(min=0)
    n = batch.shape[1]
    with torch.autocast(given.device.type, enabled=False):
        result = map_tiles(
            lambda tile: _rerank(batch[tile], k, steps, spread),
            len(batch), 20 * n * n, batch.device,
        )  # fmt: skip
    return result.view(given.shape)


def _rerank(distances: Tensor, k: int | None, steps: int, spread: float) -> Tensor:
    result, typical = _diffuse(distances, k or NEIGHBOURS, steps, spread)
    if k is None:
        n = distances.shape[1]
        nearest = distances.topk(min(NEIGHBOURS, n // 3 + 1), largest=False).indices
        result.mul_(kinds(nearest).size[:, None, None] / NEIGHBOURS)
        among_few = _diffuse(distances, FEW_NEIGHBOURS, steps, spread)[0].clamp_(max=FEW_CAP)
        result.add_(among_few, alpha=FEW_WEIGHT)
        del among_few
        result.addcdiv_(distances, typical, value=TIE_BREAK + (FEW_SHAPES / n) ** 2)
        _keep_nearest_first(result, distances)
    else:
        result.addcdiv_(distances, typical, value=TIE_BREAK)
    own = result.diagonal(dim1=1, dim2=2)
    own.masked_fill_(own.isfinite(), 0)
    return result.masked_fill_(distances == 0, 0)


def _keep_nearest_first(result: Tensor, distances: Tensor) -> None:
    """Diffusion mends some first matches and spoils others, and nothing tells which it did."""
    same = (distances == 0) | torch.eye(distances.shape[1], dtype=torch.bool, device=result.device)
    nearest, first = (x.masked_fill(same, torch.inf).amin(2, True) for x in (distances, result))
    torch.where(distances == nearest, first * 0.99, result, out=result)


def _diffuse(distances: Tensor, k: int, steps: int, spread: float) -> tuple[Tensor, Tensor]:
    """-log(diffused affinity / its row's greatest), and a neighbour's typical distance [B,1,1]."""
    count, n, _ = distances.shape
    k = min(k, n)
    nearest = distances.topk(k, largest=False, sorted=False).values
    local = nearest.nan_to_num(posinf=0).mean(2)  # [B,N]
    typical = local.mean(1)[:, None, None].clamp(min=1e-20)
    half_sigma = (local[..., None] / typical).clamp(min=1e-3) * (spread / 2)  # duplicates have 0

    sigma = half_sigma + half_sigma.mT
    affinity = (distances / typical).div_(sigma).square_().mul_(-0.5).clamp_(min=-80).exp_()
    affinity.div_(sigma).div_(affinity.sum(2, keepdim=True))
    del sigma
    weights, neighbours = affinity.topk(k, sorted=False)
    weights = F.threshold(weights / weights.sum(2, keepdim=True), 1e-7, 0).flatten(0, 1)
    neighbours = neighbours + n * torch.arange(count, device=distances.device)[:, None, None]

    # Pᵗ W Pᵀᵗ is Pᵗ applied to the columns of W, and then to the rows.
    for _ in range(2):
        _walk(affinity, neighbours.flatten(0, 1), weights, steps)
        affinity = affinity.mT
    affinity.div_(affinity.amax(2, keepdim=True)).clamp_(min=_FAINTEST)
    return affinity.log_().neg_(), typical


def _walk(matrix: Tensor, neighbours: Tensor, weights: Tensor, steps: int) -> None:
    """matrix [B,N,N] ← Pᵗ matrix, where row i of P has `weights` [B·N,k] at `neighbours`."""
    count, n, _ = matrix.shape

    def walk(columns: slice) -> tuple[slice, Tensor]:
        part = matrix[..., columns].reshape(count * n, -1).contiguous()
        return columns, sparse_steps(part, neighbours, weights, steps)

    # Columns are independent, so a narrow band of them takes every step while it is in the cache.
    for columns, part in tiled(walk, n, 8 * count * n, matrix.device, most=256):
        matrix[..., columns] = part.view(count, n, -1)


@accelerated(
    "diffusion",
    lambda rows, _, weights, steps: 4e-10 * weights.numel() * rows.shape[1] * steps,
    ("cuda",),
)
def sparse_steps(rows: Tensor, neighbours: Tensor, weights: Tensor, steps: int) -> Tensor:
    """Replace each of `rows` [R,C] by the weighted sum of its neighbours [R,k], `steps` times."""
    for _ in range(steps):
        rows = F.embedding_bag(neighbours, rows, per_sample_weights=weights, mode="sum")
    return rows
