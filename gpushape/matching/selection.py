"""Sequential forward selection among distance matrices."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import map_rows

LEVELS = 1024  # to a standard deviation, in the int16 form of a matrix
PATIENCE = 5  # steps without gain before the search ends; one such step is often only noise
MOST_SCALES = 40


def z_scored(distances: Tensor) -> tuple[Tensor, float]:
    """A matrix over its deviation as int16, and the deviation. The mean would not affect ranks."""
    deviation = float(distances.std()) or 1.0
    return (distances * (LEVELS / deviation)).round_().clamp_(max=32767).short(), deviation


def select_forward(
    matrices: Tensor, candidates: list[int], labels: Tensor, members: Tensor | None = None
) -> list[int]:
    """Keep adding the candidate among int16 [S,N,N] that most improves the sum's bull's eye.

    Only the shapes in `members` (bool [N]) take part, as queries and as answers.
    """
    members = torch.ones_like(labels, dtype=torch.bool) if members is None else members
    queries = members.nonzero()[:, 0]
    same = (labels[queries, None] == labels) & members
    sizes = same.sum(1)
    # Each query's classmates, padded with -1.
    mates = same.byte().topk(int(sizes.max())).indices
    mates = mates.where(torch.arange(mates.shape[1], device=mates.device) < sizes[:, None], -1)
    window = (2 * sizes).clamp(max=max(len(queries) // 2, int(sizes.max())))

    total = torch.where(members, 0, 1 << 30).int().repeat(len(queries), 1)  # [Q,N]
    remaining = torch.tensor(candidates, device=matrices.device)
    chosen: list[int] = []
    kept, best = 0, -1
    while len(remaining) and len(chosen) < min(kept + PATIENCE, MOST_SCALES):
        hits = count_hits(matrices, remaining, total, queries, mates, window)
        chosen.append(int(remaining[hits.argmax()]))
        remaining = remaining[remaining != chosen[-1]]
        total += matrices[chosen[-1], queries]
        if (most := int(hits.max())) > best:
            kept, best = len(chosen), most
    return chosen[:kept]


@accelerated(
    "selection", lambda _, candidates, total, *__: 6e-9 * len(candidates) * total.numel(), ("cpu",)
)
def count_hits(
    matrices: Tensor,
    candidates: Tensor,
    total: Tensor,
    queries: Tensor,
    mates: Tensor,
    window: Tensor,
) -> Tensor:
    """For each candidate, added to `total` [Q,N]: how many mates are in their query's window.

    A tie across the window's edge counts as a miss, so the order of the shapes plays no part.
    """
    reach = min(int(window.max()) + 1, total.shape[1])

    def count(tile: Tensor) -> Tensor:
        summed = total + matrices[tile[:, None], queries]  # [S,Q,N]
        ranked = summed.topk(reach, largest=False).values
        edge = ranked.take_along_dim(window.clamp(max=reach - 1)[None, :, None], 2)
        inside = summed.gather(2, mates.clamp(min=0).expand(len(tile), -1, -1)) < edge
        return ((inside | (window >= reach)[:, None]) & (mates >= 0)).sum((1, 2))

    return map_rows(count, candidates, 8 * total.numel())
