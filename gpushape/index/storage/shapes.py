"""`Shapes` as a segment's named arrays, and back."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from gpushape.compute.ragged import Ragged
from gpushape.geometry import Shapes
from gpushape.geometry.margin import BINS, SPANS
from gpushape.geometry.rings import Rings
from gpushape.geometry.shapes import Codes

_CODES = ("codes", "poses", "sizes")


def arrays_of(shapes: Shapes) -> dict[str, np.ndarray]:
    named, rings = {"steps": shapes.steps, "frame": shapes.frame}, shapes.others.values
    outer = shapes.outer_codes.values if shapes.outer_codes is not None else None
    for prefix, codes in (("", shapes.codes), ("outer_", outer)):
        columns = zip(_CODES, vars(codes).values(), strict=True) if codes is not None else ()
        named |= {prefix + name: column for name, column in columns if column is not None}
    if shapes.margin is not None:
        named |= {"margin": shapes.margin, "pixelated": shapes.pixelated}
        named |= {"rings": shapes.others.counts, "ring_anchors": rings.anchors}
        named |= {"ring_sizes": rings.steps.counts, "ring_steps": rings.steps.values}
    return {name: tensor.contiguous().numpy() for name, tensor in named.items()}


def shapes_of(arrays: Mapping[str, np.ndarray]) -> Shapes:
    named = {name: torch.from_numpy(array) for name, array in arrays.items()}

    def codes(prefix: str) -> Codes:
        return Codes(named[f"{prefix}codes"], *(named.get(prefix + name) for name in _CODES[1:]))

    if "margin" not in named:  # format 1
        return replace(Shapes.of_outlines(named["steps"], named["frame"]), codes=codes(""))
    counts, steps = named["rings"], Ragged(named["ring_sizes"], named["ring_steps"])
    others = Ragged(counts, Rings(named["ring_anchors"], steps))
    outer = Ragged(counts.clamp(max=1), codes("outer_")) if "outer_codes" in named else None
    details = named["pixelated"], named["margin"], codes(""), outer
    return Shapes(named["steps"], named["frame"], others, *details)


def in_format(shapes: Shapes, format: int) -> Shapes:
    """Format 1 keeps the main ring alone. In format 2, a margin that is not known is zeros."""
    if format == 1:
        return replace(Shapes.of_outlines(shapes.steps, shapes.frame), codes=shapes.codes)
    if shapes.margin is None:
        return replace(shapes, margin=shapes.steps.new_zeros(len(shapes), len(SPANS) * BINS))
    return shapes


def same_outlines(a: Shapes, b: Shapes) -> np.ndarray:
    """Row by row. The last bits of a frame vary with the device and the batch."""
    first, second = a.frame.numpy(), b.frame.numpy()
    unit = np.hypot(*first[:, 2:].T)[:, None]
    near = np.abs(first - second) <= 1e-4 * unit + 1e-14 * np.abs(first)
    return near.all(axis=1) & (a.steps.numpy() == b.steps.numpy()).all(axis=(1, 2))
