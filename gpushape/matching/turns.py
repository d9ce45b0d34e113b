"""Comparing two spectra at every turn."""

import math
from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.products import batched_inner_products, squared_norms
from gpushape.compute.tiling import tile_results
from gpushape.descriptors.projection import to_int8
from gpushape.descriptors.spectrum import (
    CHANNELS,
    HARMONICS,
    POSE_HARMONICS,
    POSE_SCALE,
    SPECTRUM_SCALE,
)

TURNS = 120  # a multiple of the common symmetries
TILT = 2  # turns to either side that still count as upright, since lettering leans
_ROUGH_TURNS = 32
_ONE = 1 << 20  # sines are integers, which float64 then sums exactly
_POSES = 256  # a score's low bits name its turn and side


class TurnMatch(NamedTuple):
    """The first is most like the second when mirrored (y -> -y) if need be, and then turned."""

    distance: Tensor  # float64 [M,K]: one minus the spectra's inner product
    turn: Tensor  # float64 [M,K]: radians from x towards y, in [-π, π)
    mirrored: Tensor  # bool [M,K]


def best_turns(a: Tensor, b: Tensor, candidates: Tensor, mirror: bool, upright: bool) -> TurnMatch:
    """Spectra int8 [M,HARMONICS,CHANNELS,2], each against its own candidates [M,K] in `b`."""
    steps, waves, ranks = _plan(mirror, upright, a.device)
    apart = torch.eye(HARMONICS, dtype=torch.float32, device=a.device)[:, None, None, :, None]
    b = b.flatten(1)

    def match(tile: slice) -> Tensor:
        # In each harmonic, the real and imaginary parts of a times those of b, in one product.
        own = a[tile].float()
        parts = torch.stack([F.pad(own, (0, 2)), F.pad(own, (2, 0))], 3)  # [m,H,C,2,4]
        blocks = (parts[..., None, :] * apart).view(len(own), 2 * HARMONICS * CHANNELS, len(waves))
        others = b[candidates[tile]].float()
        with torch.autocast(a.device.type, enabled=False):  # TF32 holds int8 exactly
            products = others @ blocks  # [m,K,4H]
        best = F.linear(products.double(), waves.T, ranks).amax(2).long()
        norms = squared_norms(own.flatten(1))[:, None] + others.square_().sum(2).long()
        return norms * (_ONE * _POSES // 2) - best

    item_bytes = (1 << 16) + 4096 * candidates.shape[1]
    least = torch.cat(tile_results(match, len(a), item_bytes, a.device))
    distance = (least // _POSES).clamp(min=0).double() * (1 / (_ONE * SPECTRUM_SCALE**2))
    pose = least % _POSES
    return TurnMatch(distance, steps[pose % len(steps)] * (2 * math.pi / TURNS), pose >= len(steps))


def rough_turn_distances(a: Tensor, b: Tensor, mirror: bool) -> Tensor:
    """Pose codes int8 [M,D], each against its own [M,K,D]: float32 [M,K], at the best turn."""
    own = torch.view_as_complex(a.float().unflatten(1, (POSE_HARMONICS, -1, 2)))
    sides = torch.stack([own, own.conj()] if mirror else [own], 1)[:, :, None]
    angle = torch.arange(_ROUGH_TURNS, device=a.device) * (2 * math.pi / _ROUGH_TURNS)
    orders = torch.arange(1, 1 + POSE_HARMONICS, device=a.device)
    turned = sides * (1j * angle[:, None] * orders).exp()[..., None]
    poses = to_int8(torch.view_as_real(turned).flatten(1, 2).flatten(2), 1)
    best = batched_inner_products(poses, b).amax(1)
    squared = squared_norms(a)[:, None] + squared_norms(b) - 2 * best
    return squared.clamp(min=0).float() * (0.5 / POSE_SCALE**2)


@cache
def _plan(mirror: bool, upright: bool, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The turns [T], the map [4H,poses] from products to scores, and what breaks ties [poses]."""
    turns = range(-TILT, TILT + 1) if upright else range(-TURNS // 2, TURNS // 2)
    steps = torch.tensor(sorted(turns, key=abs), dtype=torch.float64)
    angle = torch.arange(HARMONICS)[:, None] * steps * (2 * math.pi / TURNS)
    cos, sin = ((wave * _ONE).round() * _POSES for wave in (angle.cos(), angle.sin()))
    sides = [torch.stack([cos, side * sin, -sin, side * cos], 1) for side in (1, -1)[: 1 + mirror]]
    waves = torch.cat(sides, 2).flatten(0, 1)
    return steps.to(device), waves.to(device), -torch.arange(waves.shape[1]).to(device, waves.dtype)
