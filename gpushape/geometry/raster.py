"""Drawing outlines as masks."""

import torch
from torch import Tensor

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.ragged import spread
from gpushape.compute.tiling import map_rows
from gpushape.errors import InputError
from gpushape.geometry.arrays import Array, as_tensor


@cpu_for_mps
def rasterize(points: Array, size: tuple[int, int], strokes: bool = False) -> Tensor:
    """Draws polygons [B,n,2] as masks [B,H,W], setting the pixel centres that they enclose.

    One polygon [n,2] gives one mask [H,W]. With `strokes`, the pixels under the outline are set
    too, so that thin parts stay connected.

    >>> rasterize(gpushape.generate(2) * 30 + 32, (64, 64)).shape
    torch.Size([2, 64, 64])
    """
    given = as_tensor(points)
    if given.ndim not in (2, 3) or given.shape[-1] != 2:
        raise InputError(f"outlines are [P,2] or [B,P,2], not {list(given.shape)}")
    if not given.isfinite().all():
        raise InputError("an outline has a coordinate that is NaN or infinite")

    def draw(polygons: Tensor) -> Tensor:
        start = polygons.double().contiguous()
        masks = _fill(start, *size)
        return _stroke(start, masks) if strokes else masks

    item_bytes = 4 * size[0] * size[1] + 512 * given.shape[-2]
    return draw(given[None])[0] if given.ndim == 2 else map_rows(draw, given, item_bytes)


def _fill(start: Tensor, height: int, width: int) -> Tensor:
    """Mark where each edge crosses each row; a running sum along the row is the winding number."""
    (x0, y0), (x1, y1) = start.view(-1, 2).T, start.roll(-1, 1).reshape(-1, 2).T
    top, bottom = (y.ceil().clamp(0, height).long() for y in (y0.minimum(y1), y0.maximum(y1)))
    edge, nth = spread(bottom - top)
    row = top[edge] + nth
    x = x0[edge] + (row - y0[edge]) * ((x1 - x0) / (y1 - y0))[edge]
    cell = (edge // start.shape[1] * height + row) * (width + 1) + x.ceil().clamp(0, width).long()
    crossings = torch.zeros(len(start), height, width + 1, dtype=torch.int16, device=start.device)
    crossings.view(-1).index_add_(0, cell, (y1 - y0).sign().short()[edge])
    return crossings.cumsum(2, dtype=torch.int16)[..., :width].bool()


def _stroke(start: Tensor, masks: Tensor) -> Tensor:
    along = (start.roll(-1, 1) - start).reshape(-1, 2)
    dots = along.abs().amax(1).long() + 1  # less than a pixel apart
    edge, nth = spread(dots + 1)
    x, y = (start.view(-1, 2)[edge] + along[edge] * (nth.double() / dots[edge])[:, None]).round().T
    seen = (x >= 0) & (y >= 0) & (x < masks.shape[2]) & (y < masks.shape[1])
    masks[edge[seen] // start.shape[1], y[seen].long(), x[seen].long()] = True
    return masks
