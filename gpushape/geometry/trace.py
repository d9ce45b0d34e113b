"""Exact contour tracing for a batch of masks, without a sequential walk.

Each run of foreground in a row ends in two vertical cracks. The outline runs up the left one and
down the right one, and every crack has exactly one successor. Pointer jumping then tells each
crack its loop and its place on it. Foreground is 8-connected.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import tile_results
from gpushape.geometry.arrays import ArrayLike, as_arrays, device_of, foreground, joined_foreground
from gpushape.geometry.contours import POINTS, Contours
from gpushape.geometry.resample import check_point_count, sample_rings

SPECK = 20  # an object this many times smaller than the largest does not count as a part
_SAMPLING = 251


class Loops(NamedTuple):
    """The outer boundary of each mask's largest object, through the midpoints of its cracks."""

    vertices: Tensor  # float [V,2]
    bounds: Tensor  # int64 [B+1]
    area: Tensor  # int64 [B]
    holes: Tensor  # int64 [B]
    parts: Tensor  # int64 [B]
    touches_border: Tensor  # bool [B]


def trace(masks: ArrayLike, points: int = POINTS) -> Contours:
    """Trace the largest object of each mask, on the masks' device.

    `masks` is [H,W], [B,H,W], [B,1,H,W], or a sequence of masks of any sizes. Integers are
    foreground above 0, and floats above 0.5.

    >>> trace(torch.ones(3, 5)).area.tolist()
    [15.0]
    """
    batch = as_arrays(masks)
    check_point_count(points)
    device = device_of(batch)

    def trace_tile(tile: slice) -> Contours:
        if isinstance(batch, Tensor):
            pixels = foreground(batch[tile], tile.start).flatten()
            sizes = torch.tensor(batch.shape[1:]).repeat(tile.stop - tile.start, 1)
        else:
            pixels = joined_foreground(batch[tile], tile.start, device)
            sizes = torch.tensor([n for mask in batch[tile] for n in mask.shape], dtype=torch.int64)
        loops = outer_loops(pixels.contiguous(), sizes.view(-1, 2).to(device))
        samples, _, perimeter = sample_rings(loops.vertices, loops.bounds, points)
        measures = loops.holes, loops.parts, loops.touches_border
        return Contours(samples, loops.area > 0, loops.area.double(), perimeter, *measures)

    item_bytes: int | list[int]
    if isinstance(batch, Tensor):
        item_bytes = 2 * batch.shape[1] * batch.shape[2] + 32 * points
    else:
        item_bytes = [2 * mask.numel() + 32 * points for mask in batch]
    return Contours.cat(tile_results(trace_tile, len(batch), item_bytes, device))


def _seconds(pixels: Tensor, sizes: Tensor) -> float:
    """Noisy masks cost by their cracks, which a sample of the pixels counts."""
    cracks = _SAMPLING * int((pixels[:-1:_SAMPLING] ^ pixels[1::_SAMPLING]).count_nonzero())
    return 1e-9 * len(pixels) + 2e-7 * cracks


@accelerated("trace", _seconds, ("cpu",))
def outer_loops(pixels: Tensor, sizes: Tensor) -> Loops:
    """Masks laid end to end as bool [T], with their (height, width) [B,2]."""
    masks = len(sizes)
    mask, x, y = _cracks(pixels, sizes)  # [C] each; even cracks are left ends, odd ones right ends
    crack = torch.arange(len(x), device=x.device)
    downward = (crack & 1) * 2 - 1
    first_crack = torch.searchsorted(mask, torch.arange(masks + 1, device=x.device))
    most_cracks = int(first_crack.diff().amax()) if masks else 0
    successor = _successors(mask, x, y, sizes)
    leader, to_leader = _jump(successor, most_cracks)

    leaders = (to_leader == 0).nonzero()[:, 0]  # [L], one for each loop
    loop = torch.empty_like(crack).index_copy_(0, leaders, crack[: len(leaders)])[leader]
    swept = torch.cat([crack.new_zeros(1), crack.new_empty(len(crack))])
    length = to_leader[successor[leaders]] + 1
    # In loop order, a sum over a loop is a difference of running sums.
    loop_end = length.cumsum(0)
    ordered = torch.empty_like(crack).index_copy_(0, (loop_end - 1)[loop] - to_leader, crack)
    torch.cumsum((x * downward)[ordered], 0, out=swept[1:])
    enclosed = swept[loop_end] - swept[loop_end - length]  # negative for a hole

    def per_mask(values: Tensor, reduce: str = "sum") -> Tensor:
        return crack.new_zeros(masks).scatter_reduce_(0, owner, values.long(), reduce)

    owner = mask[leaders]
    largest = per_mask(enclosed, "amax")[owner]
    rank = (len(crack) - leaders) * (enclosed == largest)  # the first of equally large loops wins
    chosen = rank == per_mask(rank, "amax")[owner]
    in_object = chosen[_outer_loop_of(leaders, loop)]

    bounds = torch.cat([crack.new_zeros(1), per_mask(length * chosen).cumsum(0)])
    kept = ordered[chosen[loop[ordered]]]
    mask, after, x, y = mask[kept], x[successor[kept]], x[kept], y[kept]
    on_frame = (x == 0) | (y == 0) | (y + 1 == sizes[:, 0][mask]) | (x == sizes[:, 1][mask])
    frame_cracks = torch.cat([crack.new_zeros(1), on_frame.cumsum(0)])
    return Loops(
        _midpoints(x, y, after, downward[kept]),
        3 * bounds,
        area=per_mask(enclosed * in_object),
        holes=per_mask(in_object & ~chosen),
        parts=per_mask(enclosed * SPECK >= largest),
        touches_border=frame_cracks[bounds].diff() > 0,
    )


def _cracks(pixels: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mask, x and y of both ends of every run, in reading order. Crack x is left of pixel x."""
    heights, widths = sizes[:, 0] * (sizes[:, 1] > 0), sizes[:, 1]
    row_mask = torch.repeat_interleave(heights)
    row_end = widths[row_mask].cumsum(0)
    row_start = row_end - widths[row_mask]

    changes = torch.empty_like(pixels)
    torch.logical_xor(pixels[1:], pixels[:-1], out=changes[1:])
    changes[row_start] = pixels[row_start]
    at = changes.nonzero()[:, 0]
    opens = pixels[at].nonzero()[:, 0]
    start = at[opens]
    row = torch.searchsorted(row_end, start, right=True)
    stop = torch.cat([at, row_end[-1:]])[opens + 1].minimum(row_end[row])

    mask = row_mask[row]
    x = torch.stack([start, stop], 1) - row_start[row, None]
    y = row - (heights.cumsum(0) - heights)[mask]
    return mask.repeat_interleave(2), x.flatten(), y.repeat_interleave(2)


def _successors(mask: Tensor, x: Tensor, y: Tensor, sizes: Tensor) -> Tensor:
    """On the line between two rows, the cracks' tips pair off from left to right."""
    crack = torch.arange(len(x), device=x.device)
    right = crack & 1
    lines, stride = sizes[:, 0] + 1, 2 * sizes[:, 1] + 2
    first_key = (lines * stride).cumsum(0) - lines * stride
    # A left end sorts before a right end at the same x, which joins diagonal neighbours.
    top = first_key[mask] + y * stride[mask] + 2 * x + right
    bottom = top + stride[mask]
    top_place = crack + torch.searchsorted(bottom, top)
    bottom_place = crack + torch.searchsorted(top, bottom, right=True)
    crack_at = crack.new_empty(2 * len(x))
    crack_at.index_copy_(0, top_place, crack).index_copy_(0, bottom_place, crack)
    return crack_at[torch.where(right.bool(), bottom_place, top_place) ^ 1]


def _jump(successor: Tensor, longest: int) -> tuple[Tensor, Tensor]:
    """The smallest crack on each crack's loop, and the number of steps forward to it."""
    best = torch.arange(len(successor), device=successor.device) << 32  # crack, then steps
    for doubling in range(longest.bit_length()):
        best = best.minimum(best[successor].add_(1 << doubling))
        successor = successor[successor]
    return best >> 32, best & 0xFFFFFFFF


def _outer_loop_of(leaders: Tensor, loop: Tensor) -> Tensor:
    """A hole's first crack is a right end, and that run's left end bounds the same object."""
    outer = loop[leaders & ~1]
    while not torch.equal(further := outer[outer], outer):
        outer = further
    return outer


def _midpoints(x: Tensor, y: Tensor, next_x: Tensor, downward: Tensor) -> Tensor:
    """[C] -> [3C,2]: the middle of each crack, then of the first and last level crack after it."""
    x, y, next_x = x - 0.5, y.float(), next_x - 0.5
    onward, line = (next_x - x).sign() / 2, y + downward / 2
    return torch.stack([x, y, x + onward, line, next_x - onward, line], 1).view(-1, 2)
