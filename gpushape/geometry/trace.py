"""Exact contour tracing for a batch of masks, without a sequential walk.

The outline runs up the crack at the left end of each run and down the one at its right, and every
crack has exactly one successor. Pointer jumping then tells each crack its loop and its place on it.
Foreground is 8-connected.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.gradients import warn_of_gradients
from gpushape.compute.ragged import Ragged
from gpushape.compute.tiling import parallel_tiles
from gpushape.errors import InputError
from gpushape.geometry.arrays import ArrayLike, Arrays, as_arrays, device_of, is_outline
from gpushape.geometry.contours import POINTS, Contours
from gpushape.geometry.cracks import LOW_HALF, count_cracks, cracks_of, cracks_of_runs
from gpushape.geometry.resample import sample_main, sampling_bytes
from gpushape.geometry.rings import NOISE, Found, sample_others

_CRACK_BYTES = 100  # of working memory


class Loops(NamedTuple):
    """The boundaries in each mask that are not noise, through the midpoints of their cracks."""

    main: Ragged[Tensor]  # the vertices of each mask's loop that encloses most
    others: Found
    area: Tensor  # int64 [B]
    holes: Tensor  # int64 [B]
    parts: Tensor  # int64 [B]
    touches_border: Tensor  # bool [B]


def trace(masks: ArrayLike, points: int = POINTS, *, margin: bool = True) -> Contours:
    """Finds the outlines of each mask's parts and holes, on the masks' device.

    `masks` is [H,W], [B,H,W], [B,1,H,W], or a sequence of masks of any sizes. Integers are
    foreground above 0, and floats above 0.5. `margin=False` saves the time of describing detail
    finer than the points.

    >>> trace(torch.ones(3, 5)).area.tolist()
    [15.0]
    """
    warn_of_gradients("trace", masks)
    batch = as_arrays(masks)
    if any(map(is_outline, [batch] if isinstance(batch, Tensor) else batch)):
        raise InputError("two columns of numbers are an outline; `resample` takes those")
    return trace_parts(batch, points, margin, whole=True)


def trace_parts(batch: Arrays, points: int, margin: bool, whole: bool) -> Contours:
    """Unless `whole`, only the largest part is traced, though `parts` counts them all."""
    device, spent = device_of(batch), sampling_bytes(points, margin)

    def trace_tile(tile: slice) -> Contours:
        sizes, cracks = cracks_of(batch[tile], tile.start, device)
        return _sampled(sizes, find_loops(sizes, cracks, whole), points, margin)

    item_bytes: int | list[int]
    if isinstance(batch, Tensor):
        item_bytes = 2 * batch.shape[1] * batch.shape[2] + spent
    else:
        item_bytes = [2 * mask.numel() + spent for mask in batch]
    return Contours.cat(parallel_tiles(trace_tile, len(batch), item_bytes, device))


def loops_of(masks: Arrays, first_item: int, whole: bool) -> Loops:
    """All their boundaries, before sampling. Errors count the masks from `first_item`."""
    return find_loops(*cracks_of(masks, first_item, device_of(masks)), whole, noise=True)


def trace_runs(sizes: Tensor, runs: Ragged[Tensor], whole: bool) -> Contours:
    """Traces masks of these (height, width) [B,2] without painting them.

    Each comes as the starts and stops of its runs, in pixels counted down the columns.
    """
    counts = count_cracks(sizes, runs)

    def cracks(tile: slice) -> Ragged[Tensor]:
        return cracks_of_runs(sizes[tile], runs[tile], counts[tile])

    return trace_cracks(sizes, counts, cracks, whole)


def trace_cracks(
    sizes: Tensor, counts: Tensor, cracks: Callable[[slice], Ragged[Tensor]], whole: bool
) -> Contours:
    """The same from how many cracks each has, and a function that gives those of a tile."""

    def trace_tile(tile: slice) -> Contours:
        return _sampled(sizes[tile], find_loops(sizes[tile], cracks(tile), whole), POINTS, True)

    item_bytes = (_CRACK_BYTES * counts + sampling_bytes(POINTS, margin=True)).tolist()
    return Contours.cat(parallel_tiles(trace_tile, len(sizes), item_bytes, sizes.device))


def _sampled(sizes: Tensor, loops: Loops, points: int, margin: bool) -> Contours:
    main, valid = sample_main(loops.main, points, margin), loops.area > 0
    others, counted = sample_others(loops.others, main.perimeter), loops[3:]
    measures = valid, loops.area.double(), main.perimeter, *counted
    corner = sizes.flip(1).double() - 0.5
    return Contours(main.points, *measures, others, valid.clone(), main.margin, corner)


@accelerated("trace", lambda sizes, cracks, *_, **__: 2e-7 * len(cracks.values), ("cpu",))
def find_loops(sizes: Tensor, cracks: Ragged[Tensor], whole: bool, noise: bool = False) -> Loops:
    """From the cracks of masks with these (height, width) [B,2].

    With `noise`, specks and pinholes are kept, though they count as no parts or holes.
    """
    masks = len(sizes)
    mask, x, y = cracks.rows(), cracks.values & LOW_HALF, cracks.values >> 32  # [C] each
    crack = torch.arange(len(x), device=x.device)
    downward = (crack & 1) * 2 - 1
    most_cracks = int(cracks.counts.amax()) if masks else 0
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
    large = enclosed.abs() * NOISE >= largest
    in_shape = (large | noise if whole else chosen)[_outer_loop_of(leaders, loop)]
    kept = in_shape & (large | noise)
    on_frame = (x == 0) | (y == 0) | (y + 1 == sizes[:, 0][mask]) | (x == sizes[:, 1][mask])
    touches = torch.zeros_like(length).index_add_(0, loop, on_frame.long())

    def vertices(loops: Tensor) -> Tensor:
        on = ordered[loops[loop[ordered]]]
        return _midpoints(x[on], y[on], x[successor[on]], downward[on])

    further = kept & ~chosen
    rows = further.nonzero()[:, 0]
    others = vertices(further) if len(rows) else x.new_zeros(0, 2, dtype=torch.float32)
    return Loops(
        Ragged(3 * per_mask(length * chosen), vertices(chosen)),
        Found(Ragged(3 * length[rows], others), owner[rows], enclosed[rows]),
        area=per_mask(enclosed * in_shape),
        holes=per_mask(kept & large & (enclosed < 0)),
        parts=per_mask(large & (enclosed > 0)),
        touches_border=per_mask(touches * kept) > 0,
    )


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
    return best >> 32, best & LOW_HALF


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
