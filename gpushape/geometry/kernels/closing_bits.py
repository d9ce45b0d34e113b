"""Closing on bit planes: eight masks share each byte, so one OR dilates them all."""

import torch
import torch.nn.functional as F
from torch import Tensor


def close_bit_planes(masks: Tensor, element: Tensor, times: int) -> Tensor:
    """bool [B,H,W], closed by a convex `element` [k,k] that is symmetric about both axes."""
    count, height, width = masks.shape
    if not masks.numel():
        return masks.clone()
    half_widths = _half_widths(element, times)
    reach = len(half_widths) - 1
    groups = masks.view(torch.uint8).split(-(-count // 8))
    planes = groups[0].ne(0).view(torch.uint8)
    for bit, group in enumerate(groups[1:], 1):
        planes[: len(group)].add_(group.clamp(max=1), alpha=1 << bit)

    # Masks run along the last axis, where slices stay aligned and go eight bytes at a time.
    lanes = len(planes)
    planes = F.pad(planes.permute(1, 2, 0), (0, -lanes % 8 if lanes > 8 else 0, *[2 * reach] * 4))
    words = planes.contiguous().view(torch.int64) if lanes > 8 else planes
    words = ~_dilate(~_dilate(words, half_widths), half_widths)
    planes = words.contiguous().view(torch.uint8)[..., :lanes].permute(2, 0, 1).contiguous()

    closed = planes.new_empty(len(groups), lanes, height, width)
    for bit, group in enumerate(closed):
        torch.bitwise_and(planes >> bit, 1, out=group)
    return closed.flatten(0, 1)[:count].view(torch.bool)


def _half_widths(element: Tensor, times: int) -> list[int]:
    """Of the rows of the element summed `times` times with itself, from the middle row out."""
    rows = (element.sum(1) // 2).tolist()
    total = [0]
    for _ in range(times):
        grown = [0] * (len(total) + len(rows) - 1)
        for i, first in enumerate(total):
            for j, second in enumerate(rows):
                grown[i + j] = max(grown[i + j], first + second)
        total = grown
    return total[len(total) // 2 :]


def _dilate(image: Tensor, half_widths: list[int]) -> Tensor:
    """[H,W,L] -> [H-2r,W-2r,L]. Rows join from the widest on, and all then spread together."""
    reach = len(half_widths) - 1
    height = len(image) - 2 * reach
    result = image[reach : reach + height].clone()
    for offset in range(1, reach + 2):
        narrower = half_widths[offset] if offset <= reach else 0
        for _ in range(half_widths[offset - 1] - narrower):
            result = (result[:, :-2] | result[:, 2:]).bitwise_or_(result[:, 1:-1])
        if offset <= reach:
            columns = slice(reach - narrower, image.shape[1] - reach + narrower)
            result |= image[reach - offset : reach - offset + height, columns]
            result |= image[reach + offset : reach + offset + height, columns]
    return result
