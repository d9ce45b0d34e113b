"""Turning the arrays that users pass into masks and outlines of one form."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpushape.compute.devices import off_mps
from gpushape.errors import InputError
from gpushape.geometry.channels import FEW_CHANNELS, channels_last

MAX_PIXELS = 1 << 30  # of one mask; keeps every count within 32 bits

Array = Tensor | np.ndarray
ArrayLike = Array | Sequence[Array | Sequence[Any]] | Iterator[Array]  # also [(x, y), ...]
Arrays = Tensor | list[Tensor]  # [B,...], or items of mixed sizes


def as_arrays(shapes: ArrayLike) -> Arrays:
    """One shape, an array of them or a sequence of them, as tensors that index by item."""
    shapes = list(shapes) if isinstance(shapes, Iterator) else shapes
    if isinstance(shapes, Sequence) and not isinstance(shapes, str) and not _is_point_list(shapes):
        return [_single(as_tensor(shape), item) for item, shape in enumerate(shapes)]
    array = as_tensor(shapes)
    if _are_embeddings(array):
        raise InputError(
            f"{list(array.shape)} looks like embeddings; pass the masks or outlines that they "
            "were made from, or search an index by its ids"
        )
    if _has_channels(array.shape):
        _check_channels_first(array)
        return array.flatten(0, 1)
    return array.reshape(layout(array.shape, array.dtype == torch.bool)[0])


def batch_axes(shapes: Any, count: int) -> tuple[int, ...]:
    """How the results for `count` shapes are laid out: [B,C] for masks [B,C,H,W], and else [B]."""
    size = getattr(shapes, "shape", ())
    return tuple(size[:2]) if _has_channels(size) else (count,)


def layout(shape: Sequence[int], narrow_masks: bool = False) -> tuple[tuple[int, ...], bool]:
    """An array's shape as [B,H,W] or [B,P,2], and whether it has a batch axis of its own.

    A short last axis holds coordinates or channels, unless `narrow_masks` is set.
    """
    match tuple(shape):
        case (rows, columns):
            return (1, rows, columns), False
        case (count, 1, rows, columns) | (count, rows, columns, 1):
            return (count, rows, columns), True
        case (_, _, _) if narrow_masks:
            return tuple(shape), True
        case (points, 1, 2):  # OpenCV's contour
            return (1, points, 2), False
        case (count, points, 1, 2):
            return (count, points, 2), True
        case (rows, columns, 1):
            return (1, rows, columns), False
        case (count, rows, columns) if columns not in (3, 4) or min(count, rows) <= 8:
            return (count, rows, columns), True
    channels = "; of a picture with channels last pass one, and of masks move the last axis first"
    raise InputError(
        f"its shape is {list(shape)}, but masks are [H,W], [B,H,W] or [B,1,H,W] and outlines [P,2] "
        f"or [B,P,2]{channels * (len(shape) == 3)}"
    )


def is_outline(shape: Tensor) -> bool:
    """Two columns of numbers are coordinates. A mask that is two pixels wide must be bool."""
    return shape.shape[-1] == 2 and shape.dtype != torch.bool


def foreground(masks: Tensor, first_item: int = 0) -> Tensor:
    """[...,H,W] -> bool. Integers count above 0, and floats above 0.5."""
    if masks.shape[-2] * masks.shape[-1] > MAX_PIXELS:
        raise InputError(f"mask {first_item} has more than the limit of {MAX_PIXELS:,} pixels")
    if not masks.is_floating_point():
        return masks > 0 if masks.dtype.is_signed else masks.bool()
    if masks.numel() and masks.amax().isnan():
        spoiled = masks.isnan().flatten(-2).any(-1).flatten()
        raise InputError(f"mask {first_item + int(spoiled.nonzero()[0])} contains NaN")
    return masks > 0.5


def joined_foreground(masks: list[Tensor], first_item: int, device: torch.device) -> Tensor:
    """Masks of mixed sizes, end to end: bool [T]."""
    if len(masks) > 1 and len({(mask.dtype, mask.device) for mask in masks}) == 1:
        with suppress(InputError):  # the slower way below names the item
            return foreground(torch.cat([mask.flatten() for mask in masks])[None])[0].to(device)
    flat = [
        foreground(mask, item).flatten().to(device) for item, mask in enumerate(masks, first_item)
    ]
    return torch.cat(flat) if flat else torch.zeros(0, dtype=torch.bool)


def device_of(batch: Arrays) -> torch.device:
    if isinstance(batch, Tensor):
        return batch.device
    return next((shape.device for shape in batch if not shape.is_cpu), torch.device("cpu"))


def as_numpy(array: Array) -> np.ndarray:
    tensor = as_tensor(array).cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def as_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        plain = type(array) is Tensor and not array.requires_grad
        return off_mps(array if plain else array.detach().as_subclass(Tensor))
    try:
        values = np.asarray(array)
        if values.dtype.kind not in "biuf":
            raise TypeError(f"its values are {values.dtype}")
    except (TypeError, ValueError) as error:
        advice = "; for files, pass gpushape.io.load(paths).contours"
        raise InputError(
            f"a {type(array).__name__} is not a mask or an outline"
            + advice * isinstance(array, str | PathLike)
        ) from error
    # torch takes no reversed, read-only or byte-swapped arrays.
    if not (values.flags.behaved and values.dtype.isnative) or min(values.strides, default=0) < 0:
        values = values.astype(values.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(values)


def refuse_channels_last(given: Any) -> None:
    """A file's are turned round, but here a wrong guess would change the number of rows."""
    if not (isinstance(given, Array) and given.ndim == 3):
        return
    stack = as_tensor(given)
    if not (stack.shape[2] == 2 and stack.is_floating_point()) and _stacked_last(stack):
        raise InputError(
            f"{list(given.shape)} looks like masks along the last axis; pass "
            "torch.as_tensor(masks).movedim(-1, 0), or masks[:, None] if it is [B,H,W]"
        )


def _has_channels(shape: Sequence[int]) -> bool:
    return len(shape) == 4 and all(size != 1 for size in shape[1:])


def _check_channels_first(masks: Tensor) -> None:
    if masks.shape[3] <= FEW_CHANNELS or _stacked_last(masks):
        raise InputError(
            f"{list(masks.shape)} should be masks [B,C,H,W], but its last axis looks like channels "
            "or coordinates; pass torch.as_tensor(masks).movedim(-1, 1), or outlines.flatten(0, 1)"
        )


def _stacked_last(array: Tensor) -> bool:
    """[H,W,N], or a batch of them one below another."""
    if not array.shape[-1] < min(array.shape[-3:-1]):
        return False
    stack = array.flatten(0, -3)
    return channels_last(as_numpy(stack) if stack.is_cpu else stack)


def _are_embeddings(array: Tensor) -> bool:
    """Rows of 128 numbers with both signs, and of one length unless they are zeros."""
    if array.ndim != 2 or array.shape[1] != 128 or not (array.dtype.is_signed and array.numel()):
        return False
    rows = array[array.any(1)].float()
    lengths, negative = rows.norm(dim=1), (rows < 0).float().mean(1)
    even = len(rows) and lengths.max() < 1.1 * lengths.min()
    return bool(even and (negative - 0.5).abs().max() < 0.3 and len(rows[0].unique()) > 32)


def _single(shape: Tensor, item: int) -> Tensor:
    if shape.ndim == 2:
        return shape
    if shape.ndim != 3 or (size := layout(shape.shape, shape.dtype == torch.bool)[0])[0] != 1:
        raise InputError(
            f"item {item} should be a mask [H,W] or an outline [P,2], but is {list(shape.shape)}"
        )
    return shape.reshape(size[1:])


def _is_point_list(shapes: Sequence[Any]) -> bool:
    """One outline typed as [(x, y), ...]."""
    first = shapes[0] if len(shapes) else None
    return isinstance(first, tuple | list) and len(first) == 2 and np.isscalar(first[0])
