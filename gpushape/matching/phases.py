"""Comparing harmonics at their best turn and start, so that gradients pass through."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gpushape.descriptors.harmonics import TINY, Arcs, frequencies, squared
from gpushape.options import Invariance

_PHASES = 1024  # that are tried, before the best is refined
_PROBES = (3e-3, 1e-4)  # radians to either side, for the parabolas that refine it


def mismatch(shapes: Arcs, targets: Arcs, invariance: Invariance) -> Tensor:
    """Row by row, float64 [B]: 0 for equal shapes.

    Main rings count less as the target's other rings grow, since a small change could then make
    another ring the main one. Regions count as either side's do, so a stray ring never pays.
    """
    losses = (1 - targets.compound) * _outline_losses(shapes, targets, invariance)  # [sides,B]
    compound = shapes.compound.maximum(targets.compound)
    if len(rows := compound.nonzero()[:, 0]):
        regions = _region_losses(shapes[rows], targets[rows], invariance)
        losses = losses.index_add(1, rows, compound[rows] * regions)
    return losses.min(0).values.clamp(min=0)


def _outline_losses(shapes: Arcs, targets: Arcs, invariance: Invariance) -> Tensor:
    found, wanted = _scaled(shapes.outline(), targets.outline(), invariance.same_size)
    sides = torch.stack([wanted.conj(), wanted][: 1 + invariance.mirror])
    # A turn multiplies every harmonic alike, so at the best one their sum is real.
    return 1 - _peak(found * sides, torch.real if invariance.upright else torch.abs)


def _region_losses(shapes: Arcs, targets: Arcs, invariance: Invariance) -> Tensor:
    found, wanted = _scaled(shapes.region(), targets.region(), invariance.same_size)
    mirrored = torch.stack([-wanted[:, 0], wanted[:, 1]], 1)
    sides = torch.stack([wanted.conj(), mirrored][: 1 + invariance.mirror])
    waves = (found * sides).sum((2, 3))
    return 1 - (waves.sum(2).real if invariance.upright else _peak(waves, torch.real))


def _scaled(a: Tensor, b: Tensor, alike: bool) -> tuple[Tensor, Tensor]:
    """Each row to length 1, or both `alike`, so that 1 - a·b is half their squared distance."""
    first, second = (squared(x).sum(tuple(range(1, x.ndim)), keepdim=True) + TINY for x in (a, b))
    if alike:
        first = second = (first + second) / 2
    return a * first.rsqrt(), b * second.rsqrt()


def _peak(waves: Tensor, height: Callable[[Tensor], Tensor]) -> Tensor:
    """[...,F] -> [...]: the most that `height` makes of the waves' sum, at any phase.

    At a peak, a change of phase changes nothing, so no gradient need pass through the search.
    """
    rates = frequencies(waves.device)[: waves.shape[-1]]

    def turns(phase: Tensor) -> Tensor:
        angle = phase[..., None] * rates
        return torch.complex(angle.cos(), angle.sin())

    with torch.no_grad():
        padded = waves.new_zeros(*waves.shape[:-1], _PHASES)
        padded[..., rates.long()] = waves
        phase = height(torch.fft.ifft(padded)).argmax(-1).double() * (2 * math.pi / _PHASES)
        sides = torch.arange(-1, 2, dtype=torch.float64, device=waves.device)
        for probe in _PROBES:
            left, middle, right = height((waves * turns(phase)) @ turns(sides * probe).T).unbind(-1)
            bulge = (2 * middle - left - right).clamp(min=1e-15)
            phase += probe * ((right - left) / (2 * bulge)).clamp(-2, 2)
    return height((waves * turns(phase)).sum(-1))
