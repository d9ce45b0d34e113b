"""Order-preserving alignment of two closed outlines.

Each point has int8 features. Pairing two points gains `FULL_GAIN` less their squared distance,
and leaving a point out gains nothing, so the best total follows from

    G[i,j] = max(G[i-1,j-1] + gain[i,j], G[i-1,j], G[i,j-1])

within a band around the diagonal. Both outlines are cut open at several places, and the best wins.
"""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.products import squared_distances
from gpushape.compute.tiling import map_tiles

FULL_GAIN = 255  # for equal features; 128 of them fit int16
COST_SHIFT = 6  # squared distances count in units of 2**6


class Band(NamedTuple):
    """Which alignments are tried."""

    starts: int  # evenly spaced offsets between the outlines; twice this divides their length
    width: int  # how far an alignment may stray to either side of its offset

    def shifts(self, points: int) -> range:
        """For each start, the second outline is cut this far ahead and the first as far back.

        Sharing the offset, and trying the half turn both ways, makes the result symmetric.
        """
        return range(-points // 4, points // 4 + 1, points // (2 * self.starts))


class Correspondence(NamedTuple):
    gain: Tensor  # int32 [B]
    side: Tensor  # int64 [B]: which of the first outline's orientations won
    partner: Tensor  # int64 [B,n]: for each of its points, one of the second outline's, or -1


def _seconds(a: Tensor, b: Tensor, candidates: Tensor, band: Band) -> float:
    return 6e-9 * candidates.numel() * a.shape[1] * a.shape[2] * band.starts * (2 * band.width + 1)


@accelerated("alignment", _seconds)
def best_gains(a: Tensor, b: Tensor, candidates: Tensor, band: Band) -> Tensor:
    """Align each of `a` [M,sides,n,D], in every orientation, with its `candidates` [M,K] in `b`.

    `b` is [N,n,D], with D a multiple of 32. Returns the best total gains, int32 [M,K].
    """
    (count, sides, n, _), width = a.shape, candidates.shape[1]
    chosen = candidates.flatten()

    def align(tile: slice) -> Tensor:
        parts = [a.new_zeros(0, sides, n, n, dtype=torch.uint8)]
        for query in range(tile.start // max(width, 1), -(-tile.stop // max(width, 1))):
            mine = chosen[max(tile.start, query * width) : min(tile.stop, (query + 1) * width)]
            parts.append(_gains(a[query], b[mine]))
        (last,) = deque(_rows(torch.cat(parts), band), maxlen=1)
        return last[-1].amax((0, 2)).int()

    return map_tiles(align, len(chosen), 10 * sides * n * n, a.device).view(count, width)


def correspondence(a: Tensor, b: Tensor, band: Band) -> Correspondence:
    """The best alignment of each of `a` [B,sides,n,D] with the same row of `b` [B,n,D]."""
    count, sides, n, _ = a.shape
    gains = torch.cat([_gains(first, second[None]) for first, second in zip(a, b, strict=True)])
    rows = torch.stack(list(_rows(gains, band)))  # [n,band,starts,B,sides]
    gain, winner = rows[-1, -1].transpose(0, 1).flatten(1).max(1)
    start, side, pair = winner // sides, winner % sides, torch.arange(count, device=a.device)
    table = F.pad(rows[:, :, start, pair, side], (0, 0, 0, 1, 1, 0))  # zeros above and right
    shift = torch.tensor(band.shifts(n), device=a.device)[start]

    partner, remaining = torch.full((count, n), -1, device=a.device), gain
    for i in reversed(range(n)):
        # The leftmost cell that holds the total came from the row above: straight or diagonally.
        cell = (table[i + 1] >= remaining).byte().argmax(0)
        paired = table[i, cell + 1, pair] < remaining
        partner[pair, (i - shift) % n] = torch.where(
            paired, (i + cell - band.width + shift) % n, -1
        )
        remaining = torch.where(paired, table[i, cell, pair], remaining)
    return Correspondence(gain.int(), side, partner)


def _gains(a: Tensor, b: Tensor) -> Tensor:
    """[sides,n,D] and [K,n,D] -> uint8 [K,sides,n,n]."""
    sides, n, _ = a.shape
    cost = squared_distances(a.flatten(0, 1), b.flatten(0, 1)).bitwise_right_shift_(COST_SHIFT)
    return (FULL_GAIN - cost.clamp_(max=FULL_GAIN).byte()).view(sides, n, -1, n).permute(2, 0, 1, 3)


def banded_cells(n: int, band: Band, device: torch.device) -> Tensor:
    """[n,2·width+1,starts]: where each cell of G finds its gain among n·n, or n·n off the edge."""
    i = torch.arange(n, device=device)[:, None, None]
    j = i + torch.arange(-band.width, band.width + 1, device=device)[:, None]
    shift = torch.tensor(band.shifts(n), device=device)
    return ((i - shift) % n * n + (j + shift) % n).where((j >= 0) & (j < n), n * n)


def _rows(gains: Tensor, band: Band) -> Iterator[Tensor]:
    """[P,sides,n,n] -> the band of each row of G in turn, int16 [2·width+1,starts,P,sides]."""
    cells = banded_cells(gains.shape[-1], band, gains.device)
    table = F.pad(gains.flatten(2).permute(2, 0, 1), (0, 0, 0, 0, 0, 1))  # no gain off the edge
    row = torch.zeros(*cells.shape[1:], *gains.shape[:2], dtype=torch.int16, device=gains.device)
    for banded in table[cells]:
        above, row = row, row + banded
        torch.maximum(row[:-1], above[1:], out=row[:-1])
        row = _running_maximum(row)
        yield row


def _running_maximum(row: Tensor) -> Tensor:
    if not row.is_cpu:
        return row.cummax(0).values
    for doubling in range((len(row) - 1).bit_length()):  # the CPU's `cummax` is not vectorised
        reach = 1 << doubling
        row[reach:] = torch.maximum(row[reach:], row[:-reach])
    return row
