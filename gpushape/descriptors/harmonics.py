"""Harmonics: descriptions of a shape that have gradients.

Moving the main ring's start, or turning the shape, only shifts their phases, and their
lengths grow with the shape's size.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.ragged import spread
from gpushape.geometry.boundaries import cross, even_points, following, sums
from gpushape.geometry.contours import Polygons

ARCS = 256  # of the main ring
_FEWEST_ARCS = 8  # of another ring
_AROUND, _OUTWARDS = 16, 8  # a region's waves
_LONG_WAVE = 4  # shorter ones count less, so that edges attract each other from afar
TINY = 1e-200  # keeps quotients and the gradients of roots finite where there is no shape


@dataclass(frozen=True)
class Arcs(Columns):
    """Each shape's rings in even steps: first the main ring's, and lastly steps of no length."""

    points: Tensor  # complex [B,P], from the main ring's first
    steps: Tensor  # complex [B,P]
    area: Tensor  # float64 [B]: twice the main ring's, negative if the rings run backwards
    compound: Tensor  # float64 [B]: the root of the other rings' area over the main one's, up to 1

    @classmethod
    def of(cls, shapes: Polygons) -> Self:
        count, owner = len(shapes), shapes.rows()
        main = spread(shapes.counts)[1] == 0  # [R]
        rings = even_points(shapes.values, _arcs_of_rings(shapes).where(~main, ARCS))
        z, ring = rings.values, rings.rows()
        row, place = spread(sums(rings.counts, owner, count))
        z = z - z.detach()[torch.arange(len(z), device=z.device) - place]
        steps = z.gather(0, following(rings)) - z

        areas = sums(cross(z, steps), ring, len(rings))
        area, others = sums(areas * main, owner, count), sums(areas.abs() * ~main, owner, count)
        compound = (others / area.abs().clamp(min=1e-100)).clamp(TINY, 1).sqrt() * (others > 0)
        width = int(place.amax()) + 1 if len(place) else ARCS
        cell, blank = row * width + place, z.new_zeros(count * width)
        z, steps = (blank.scatter(0, cell, values).view(count, width) for values in (z, steps))
        return cls(z, steps, area, compound)

    def outline(self) -> Tensor:
        """The main ring's Fourier series: complex [B,ARCS].

        The weights lie midway between comparing positions and comparing tangents. By positions
        alone an optimiser crumples the ring, and by tangents alone it ties loops in it.
        """
        ring = self.points[:, :ARCS]
        ring = ring.where(self.area[:, None] > 0, ring.flip(1))
        return torch.fft.fft(ring) * frequencies(self.device).abs().sqrt()

    def region(self) -> Tensor:
        """How all rings run along and across spokes: complex [B,2,OUTWARDS,AROUND].

        Steps count with their signs, so this depends on the area that is filled, and a zigzag
        cannot stand in for something else.
        """
        z = self._standardised() + 1e-9  # the centre itself has no direction
        radius = z.abs()
        slant = self.steps * z.conj() * (self.area.sign()[:, None] / radius)
        outwards = torch.arange(1, _OUTWARDS + 1, dtype=torch.float64, device=z.device)[:, None]
        around = torch.arange(_AROUND, dtype=torch.float64, device=z.device)
        radial = (outwards * (math.pi * (radius[:, None] / 2).tanh())).sin()  # [B,OUTWARDS,P]
        votes = torch.cat([slant.real[:, None] * radial, slant.imag[:, None] * radial], 1)
        angle = z.angle()[..., None] * around
        waves = torch.complex(votes @ angle.cos(), votes @ angle.sin())
        twins = 1 + (around > 0)  # each wave but the constant stands for its conjugate too
        taper = (twins / (_LONG_WAVE**2 + around.square() + outwards.square())).sqrt()
        return waves.unflatten(1, (2, _OUTWARDS)) * taper

    def _standardised(self) -> Tensor:
        """The steps' midpoints, moved and scaled so that the area is spread as the unit disc's.

        Its moments come from the boundary, by Green's theorem.
        """
        z = self.points + self.steps / 2
        fan = cross(z, self.steps)
        total = fan.sum(1, keepdim=True)
        share = fan / total.where(total != 0, 1)
        centre = (z * share).sum(1, keepdim=True) * (2 / 3)
        variance = (squared(z) * share).sum(1, keepdim=True) - 2 * squared(centre)
        return (z - centre) * (variance.abs() + TINY).rsqrt()


def frequencies(device: torch.device) -> Tensor:
    """float64 [ARCS]: of an outline's harmonics."""
    return torch.fft.fftfreq(ARCS, 1 / ARCS, dtype=torch.float64, device=device)


@torch.no_grad()
def _arcs_of_rings(shapes: Polygons) -> Tensor:
    """int64 [R]: each ring's share of `ARCS`, by its length."""
    rings, owner = shapes.values, shapes.rows()
    length = sums((rings.values[following(rings)] - rings.values).abs(), rings.rows(), len(rings))
    share = length / sums(length, owner, len(shapes))[owner]
    return (share * ARCS).round().long().clamp(min=_FEWEST_ARCS)


def squared(z: Tensor) -> Tensor:
    return z.real.square() + z.imag.square()
