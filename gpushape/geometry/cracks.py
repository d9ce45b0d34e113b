"""Cracks: the vertical edges between foreground and background, from which tracing starts.

Each run of foreground in a row has a crack at either end, and crack x lies left of pixel x. A
mask's cracks are listed in reading order as int64 `y << 32 | x`, so the even ones are left ends.
"""

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.ragged import Ragged, spread
from gpushape.geometry.arrays import Arrays, foreground, joined_foreground

LOW_HALF = 0xFFFFFFFF


def cracks_of(
    masks: Arrays, first_item: int, device: torch.device
) -> tuple[Tensor, Ragged[Tensor]]:
    """Their (height, width) [B,2] and their cracks. Errors count the masks from `first_item`."""
    if isinstance(masks, Tensor):
        sides = np.full((masks.shape[0], 2), masks.shape[1:], np.int64)
    else:
        sides = np.array([mask.shape for mask in masks], np.int64).reshape(-1, 2)
    sizes = torch.from_numpy(sides).to(device)
    return sizes, find_cracks(sizes, masks, first_item)


def _seconds(sizes: Tensor, masks: Arrays, first_item: int) -> float:
    return 1e-9 * (masks.numel() if isinstance(masks, Tensor) else sum(map(Tensor.numel, masks)))


@accelerated("cracks", _seconds, ("cpu",))
def find_cracks(sizes: Tensor, masks: Arrays, first_item: int) -> Ragged[Tensor]:
    if isinstance(masks, Tensor):
        pixels = foreground(masks, first_item).flatten().contiguous()
    else:
        pixels = joined_foreground(masks, first_item, sizes.device).contiguous()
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

    past_rows = heights.cumsum(0)
    first_row = past_rows - heights
    origin = ((row - first_row[row_mask[row]]) << 32) - row_start[row]
    runs = torch.searchsorted(row, past_rows) - torch.searchsorted(row, first_row)
    return Ragged(2 * runs, (torch.stack([start, stop], 1) + origin[:, None]).flatten())


@accelerated("cracks", lambda sizes, runs: 1e-7 * len(runs.values), ("cpu",))
def count_cracks(sizes: Tensor, runs: Ragged[Tensor]) -> Tensor:
    """How many `cracks_of_runs` will find in each mask: a few long runs may have very many."""
    start, stop = _unlike_their_left(sizes, runs)
    return torch.zeros_like(sizes[:, 0]).index_add_(0, start >> 32, stop - start)


@accelerated("cracks", lambda sizes, runs, counts: 1e-7 * int(counts.sum()), ("cpu",))
def cracks_of_runs(sizes: Tensor, runs: Ragged[Tensor], counts: Tensor) -> Ragged[Tensor]:
    """Of masks given as the starts and stops of their runs, in pixels counted down the columns."""
    start, stop = _unlike_their_left(sizes, runs)
    stretch, nth = spread(stop - start)
    mask, pixel = start[stretch] >> 32, (start[stretch] & LOW_HALF) + nth
    height, width = sizes[mask].T
    x, y = pixel // height, pixel % height
    order = ((mask << 32) + y * (width + 1) + x).argsort()
    return Ragged(counts, (y << 32 | x)[order])


def _unlike_their_left(sizes: Tensor, runs: Ragged[Tensor]) -> tuple[Tensor, ...]:
    """The starts and stops, as `mask << 32 | pixel`, of stretches that have a crack at their left.

    Those are where a mask differs from itself moved a column on, so the ends of the runs of both
    pair off in order.
    """
    mask = runs.rows()
    ends = mask << 32 | runs.values
    return torch.cat([ends, ends + sizes[mask, 0]]).sort().values.view(-1, 2).unbind(1)
