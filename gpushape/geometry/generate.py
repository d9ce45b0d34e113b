"""Random outlines, and random variations of an outline that are still the same kind of shape."""

import math

import torch
from torch import Tensor

from gpushape.compute.devices import choose_device, cpu_for_mps
from gpushape.geometry.contours import POINTS
from gpushape.geometry.sampling import resample_batch

_DENSE = 320  # points while an outline is being shaped
_CHUNK = 4096  # outlines that share a stream of random numbers


def generate(count: int, seed: int = 0, device: torch.device | str = "cpu") -> Tensor:
    """Makes distinct random outlines within [-1, 1]: blobs, polygons, stars and figures.

    >>> generate(3).shape
    torch.Size([3, 200, 2])
    """
    generator = torch.Generator(choose_device(device)).manual_seed(seed)
    outlines = torch.empty(count, POINTS, 2, dtype=torch.float32, device=generator.device)
    for chunk in outlines.split(_CHUNK) if count else ():
        dice = Dice(len(chunk), generator)
        z = _sprout(_body(dice), dice)
        z = bend(_even(z), dice, 0.04 + dice.uniform(0, 0.6) * dice.chance(0.6))
        points = resample_batch(torch.view_as_real(centred(z)), POINTS)
        chunk.copy_(points / points.abs().amax((1, 2), keepdim=True))
    return outlines.to(device)


@cpu_for_mps
def vary(outlines: Tensor, generator: torch.Generator, strength: float = 1.0) -> Tensor:
    """Stretches, bends, nicks and roughens outlines [B,P,2] at random, keeping their kind.

    >>> vary(generate(3), torch.Generator().manual_seed(0)).shape
    torch.Size([3, 320, 2])
    """
    dice = Dice(len(outlines), generator)
    z = _even(torch.view_as_complex(outlines.double().contiguous()))
    for _ in range(2):
        z = _swing(z, dice, dice.normal() * 0.35 * strength * dice.chance(0.5))
    z = bend(z, dice, dice.uniform(0, 0.35) * strength)
    z = z + z.conj() * dice.heading() * dice.uniform(0, 0.2) * strength
    for _ in range(2):
        depth = dice.uniform(-0.9, 0.4) * strength * dice.chance(0.12)
        z = z + _limb(z, dice, dice.uniform(0, 1), 1, dice.log_uniform(0.002, 0.012), depth)
    roughness = dice.log_uniform(0.001, 0.012) * dice.chance(0.5) * strength
    z = _even(z)
    return torch.view_as_real(
        z + torch.complex(dice.normal(_DENSE), dice.normal(_DENSE)) * roughness
    )


class Dice:
    """Random numbers [B,columns], a row for each outline."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.count, self.generator, self.device = count, generator, generator.device

    def uniform(self, low: float, high: float, columns: int = 1) -> Tensor:
        numbers = torch.empty(self.count, columns, dtype=torch.float32, device=self.device)
        return numbers.uniform_(low, high, generator=self.generator)

    def normal(self, columns: int = 1) -> Tensor:
        numbers = torch.empty(self.count, columns, dtype=torch.float32, device=self.device)
        return numbers.normal_(generator=self.generator)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def heading(self) -> Tensor:
        return turn(self.uniform(0, 2 * math.pi))


def _body(dice: Dice) -> Tensor:
    """complex [B,n]: between a circle and a polygon, lumpy, and perhaps symmetric."""
    angle = torch.arange(_DENSE, device=dice.device) * (2 * math.pi / _DENSE)
    sector = 2 * math.pi / dice.uniform(3, 7).floor()
    sharpness = (dice.uniform(0, 1.5) * dice.chance(0.45)).clamp(max=1)
    radius = -sharpness * (angle % sector - sector / 2).cos().log()
    lumps, lopsided = dice.uniform(0, 0.55) * dice.chance(0.8), dice.chance(0.5)
    for k in range(2, 8):
        wave = dice.normal() * (k * angle).cos() + lopsided * dice.normal() * (k * angle).sin()
        radius = radius + wave * lumps / k**1.2
    z = radius.exp() * turn(angle)
    return torch.complex(z.real, z.imag * dice.log_uniform(0.15, 1).where(dice.chance(0.6), 1))


def _sprout(z: Tensor, dice: Dice) -> Tensor:
    """Add limbs and notches: single, in mirrored pairs, or all the way round."""
    mirrored, busy = dice.chance(0.35), dice.uniform(0, 1.1)
    z = centred(z)
    growth = torch.zeros_like(z)
    for _ in range(5):
        length = dice.uniform(-0.5, 1.5) * (dice.uniform(0, 1) < busy)
        limb = _limb(z, dice, dice.uniform(0, 1), 1, dice.log_uniform(0.006, 0.06), length)
        growth += limb + mirrored * limb.flip(1).roll(1, 1).conj()
    repeats = dice.log_uniform(3, 24).floor()
    length = dice.uniform(-0.6, 1.6) * (4 / repeats).clamp(max=1) * dice.chance(0.25)
    rays = _limb(z, dice, dice.uniform(0, 1), repeats, dice.uniform(0.1, 0.3) / repeats, length)
    z = _even(z + torch.where((length != 0) & dice.chance(0.6), rays, growth + rays / 3))
    for _ in range(3):
        length = dice.uniform(-0.2, 0.7) * (dice.uniform(0, 1) < busy - 0.3)
        z = z + _limb(z, dice, dice.uniform(0, 1), 1, dice.log_uniform(0.004, 0.03), length)
    return z


def _limb(
    z: Tensor, dice: Dice, at: Tensor, repeats: Tensor | int, width: Tensor, length: Tensor
) -> Tensor:
    """The displacement that pulls an arc outwards (or pushes it in), pointed or blunt."""
    place = torch.arange(z.shape[1], device=z.device) / z.shape[1]
    offset = (((place - at) * repeats + 0.5) % 1 - 0.5) / repeats
    profile = (-((offset / width).abs() ** dice.log_uniform(1.2, 8)).clamp(max=30)).exp()
    root = ((place - offset) * z.shape[1]).round().long() % z.shape[1]
    outward = -1j * (z.roll(-4, 1) - z.roll(4, 1)).gather(1, root).sgn()
    curl = turn(dice.normal() * 0.3 + dice.normal() * 0.4 * profile)
    # A notch stops short of the far side.
    return outward * curl * profile * length.maximum(-0.8 * z.gather(1, root).abs())


def _swing(z: Tensor, dice: Dice, angle: Tensor) -> Tensor:
    """Turn a part about its neck: the narrowest of a few chords that cut off an arc."""
    n = z.shape[1]
    first, span = dice.uniform(0, n, 24).long() % n, dice.uniform(0.06 * n, 0.45 * n, 24).long()
    start, end = z.gather(1, first), z.gather(1, (first + span) % n)
    neck = ((end - start).abs() / span).argmin(1, keepdim=True)
    joint, first, span = (
        ((start + end) / 2).gather(1, neck),
        first.gather(1, neck),
        span.gather(1, neck),
    )
    along = (torch.arange(n, device=z.device) - first) % n / span
    return joint + (z - joint) * turn(angle * (along.minimum(1 - along) * 6).clamp(0, 1))


def bend(z: Tensor, dice: Dice, amount: Tensor) -> Tensor:
    """Shear by a few long waves; each keeps areas and cannot fold the plane."""
    for _ in range(4):
        across, frequency = dice.heading(), dice.log_uniform(0.6, 3)
        phase = (z * across.conj()).real * frequency + dice.uniform(0, 2 * math.pi)
        z = z + 1j * across * phase.sin() * amount / frequency
    return z


def _even(z: Tensor) -> Tensor:
    points = resample_batch(torch.view_as_real(z), _DENSE)
    return centred(torch.view_as_complex(points)).to(torch.complex64)


def centred(z: Tensor) -> Tensor:
    z = z - z.mean(1, keepdim=True)
    return z / torch.view_as_real(z).square().sum((1, 2)).div(z.shape[1]).sqrt()[:, None].clamp(
        min=1e-30
    )


def turn(angle: Tensor) -> Tensor:
    return torch.complex(angle.cos(), angle.sin())
