"""The spectrum: an edge field's whitened harmonics around its centre.

Turning a shape by τ multiplies harmonic k by exp(-ikτ), and mirroring it conjugates them all.
So one spectrum serves to compare at every turn, to stand upright, and to give invariants.
"""

from functools import cache
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.descriptors.field import Field, edge_field
from gpushape.descriptors.projection import Projection, to_int8
from gpushape.geometry import Shapes

HARMONICS, CHANNELS = 10, 12  # channels come strongest first
SPECTRUM_SCALE = 160  # from a unit spectrum, or its invariants, to int8
POSE_SCALE = 350  # beside the embedding's 320, which sets how much pose counts
POSE_HARMONICS = 8
_PAIRED = 8  # channels whose products are invariants
_COMPOUND = 0.3  # the other rings' share of the boundary that makes a shape wholly compound


class Spectra(NamedTuple):
    waves: Tensor  # float64 [B,HARMONICS,CHANNELS,2] of unit length, in the lattice's pose
    compound: Tensor  # float64 [B]: 0 for a lone ring, and 1 once the other rings weigh much
    size: Tensor  # float32 [B]: the logarithm of the radius, in the source's units

    @classmethod
    def of(cls, shapes: Shapes, filters: Projection) -> Self:
        field = edge_field(shapes.lattice(), shapes.edges())
        return cls.of_field(field, filters, shapes.frame[:, 2:].norm(dim=1))

    @classmethod
    def of_field(cls, field: Field, filters: Projection, unit: Tensor | float = 1) -> Self:
        waves = filters(field.cells.flatten(1)).unflatten(1, (HARMONICS, -1))
        # Without this, the harmonic of a frame or of plain elongation outweighs all the others.
        damped = waves * (waves.square().sum(2, keepdim=True) + 1 / HARMONICS).rsqrt().sqrt()
        waves = F.normalize(damped.flatten(1)).unflatten(1, (HARMONICS, CHANNELS, 2))
        compound = (field.off_main * (1 / _COMPOUND)).clamp(max=1)
        return cls(waves, compound, (field.size * unit).log().float())

    def upright(self, frame: Tensor) -> Tensor:
        """The waves, turned to their sources' pose."""
        orders = torch.arange(HARMONICS, device=frame.device)[:, None]
        turn = (-1j * orders * frame[:, 3].atan2(frame[:, 2])[:, None, None]).exp()
        return torch.view_as_real(torch.view_as_complex(self.waves) * turn)


def invariants(spectrum: Tensor) -> Tensor:
    """int8 [B,336], blind to turn and mirror: how the channels of each harmonic go together."""
    places, weights = _pairs(spectrum.device)
    x, y = spectrum[:, 1:, :_PAIRED].unbind(3)
    products = (x[..., None] * x[:, :, None]).addcmul_(y[..., None], y[:, :, None])
    strength = products.diagonal(dim1=2, dim2=3).sum(2, keepdim=True).add_(1e-4).sqrt_()
    pairs = products.flatten(2)[..., places] * weights / strength
    return to_int8(torch.cat([spectrum[:, 0, :, 0], pairs.flatten(1)], 1), SPECTRUM_SCALE)


@cache
def _pairs(device: torch.device) -> tuple[Tensor, Tensor]:
    """A product of two channels stands for both their orders."""
    i, j = torch.triu_indices(_PAIRED, _PAIRED, device=device)
    return i * _PAIRED + j, (1 + (i != j).double()).sqrt()


def pose_codes(upright: Tensor) -> Tensor:
    """Upright spectra -> int8 [B,64]. Harmonic 0 has no pose, and the embedding holds it."""
    return to_int8(upright[:, 1 : 1 + POSE_HARMONICS, :4].flatten(1), POSE_SCALE)
