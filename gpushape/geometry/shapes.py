"""One way in for masks and outlines alike."""

from typing import Any

import torch
from torch import Tensor

from gpushape.geometry.contours import POINTS, Contours
from gpushape.geometry.resample import resample
from gpushape.geometry.tensors import as_batch, device_of, is_outline
from gpushape.geometry.trace import trace


def as_contours(shapes: Any, device: torch.device | str | None = None) -> Contours:
    """Masks, outlines, a sequence that mixes them, or `Contours` -> `Contours` of 200 points.

    The work is done where the shapes are, and the result is moved to `device` if one is given.
    """
    contours = _sampled(shapes)
    return contours if device is None else contours.to(device)


def _sampled(shapes: Any) -> Contours:
    if isinstance(shapes, list | tuple) and {type(shape) for shape in shapes} == {Contours}:
        return Contours.cat(list(map(_sampled, shapes)))
    if isinstance(shapes, Contours):
        if shapes.points.shape[1] == POINTS:
            return shapes
        return Contours(**{**vars(shapes), "points": resample(shapes.points).points})
    batch = as_batch(shapes)
    if isinstance(batch, Tensor):
        return resample(batch) if is_outline(batch) else trace(batch)
    outline = [is_outline(shape) for shape in batch]
    if not any(outline):
        return trace(batch)
    if all(outline):
        return resample(batch)
    # Each kind leaves blanks for the other, so that errors name the right item.
    blank = torch.zeros(0, 2, device=device_of(batch))
    traced = trace([blank if is_outline(shape) else shape for shape in batch])
    sampled = resample([shape if is_outline(shape) else blank for shape in batch])
    rows = [item + len(batch) * second for item, second in enumerate(outline)]
    return Contours.cat([traced, sampled])[rows]
