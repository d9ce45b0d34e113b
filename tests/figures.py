"""Polygons whose straight edges and symmetries provoke ties, and ways to move them."""

import numpy as np
import torch

from gpushape import generate, rasterize, resample
from gpushape.geometry.generate import vary

POLYGONS = {
    "ell": [(0, 0), (3, 0), (3, 1), (1, 1), (1, 5), (0, 5)],
    "even_ell": [(0, 0), (4, 0), (4, 1), (1, 1), (1, 4), (0, 4)],
    "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "rectangle": [(0, 0), (7, 0), (7, 3), (0, 3)],
    "triangle": [(0, 0), (4, 0), (0, 3)],
    "eff": [(0, 0), (4, 0), (4, 1), (1, 1), (1, 2), (3, 2), (3, 3), (1, 3), (1, 6), (0, 6)],
    "you": [(0, 0), (5, 0), (5, 6), (4, 6), (4, 1), (1, 1), (1, 6), (0, 6)],
}


def polygon(name):
    return torch.tensor(POLYGONS[name], dtype=torch.float64)


def moved(points, seed, mirror=False):
    """The same shape: turned, scaled, shifted, restarted, perhaps reversed, drawn more densely."""
    rng = np.random.default_rng(seed)
    z = torch.view_as_complex(points.double().contiguous()).cpu().numpy()
    z = np.stack([z, z + (np.roll(z, -1) - z) * rng.uniform(0, 1, len(z))], 1).ravel()
    z = (z.conj() if mirror else z) * np.exp(rng.normal() + 1j * rng.uniform(0, 7))
    z = np.roll(z + complex(*rng.normal(0, 50, 2)), rng.integers(len(z)))[:: rng.choice([1, -1])]
    return torch.view_as_real(torch.from_numpy(z.copy())).to(points.device)


def families(kinds, size, seed=0, strength=0.5):
    """Contours of `size` variations on each of `kinds` generated shapes, and their labels."""
    parents = generate(kinds, seed).repeat_interleave(size, 0)
    varied = vary(parents, torch.Generator().manual_seed(seed), strength)
    return resample(varied), torch.arange(kinds).repeat_interleave(size)


def toothed(teeth, generator, depth=0.012):
    """Lumpy leaves [B,2000,2] of any outline, each with its number of small teeth."""
    angle = torch.arange(2000).double() * (2 * np.pi / 2000)
    size, phase = torch.rand(2, len(teeth), 3, 1, generator=generator)
    lumps = (0.12 * size * (torch.arange(2, 5)[:, None] * angle + 7 * phase).cos()).sum(1)
    radius = 1 + lumps + depth * (torch.tensor(teeth)[:, None] * angle).cos()
    return torch.view_as_real(torch.polar(radius, angle.expand_as(radius)))


def drawn(*boxes, discs=(), side=96):
    """A mask in which each box (left, top, right, bottom) and disc (x, y, r) flips its pixels."""
    y, x = np.mgrid[:side, :side] * (96 / side)
    mask = np.zeros((side, side), bool)
    for left, top, right, bottom in boxes:
        mask ^= (left <= x) & (x < right) & (top <= y) & (y < bottom)
    for cx, cy, radius in discs:
        mask ^= np.hypot(x - cx, y - cy) < radius
    return torch.from_numpy(mask)


def face(side=96):
    """Lopsided, so that every turn and mirror image differs."""
    return drawn((30, 60, 70, 68), discs=[(48, 48, 42), (32, 34, 9), (62, 32, 5)], side=side)


def with_holes(count, seed=0, side=96):
    """Masks of generated shapes, most of which a second shape cuts into or stands beside."""
    first, second = generate(2 * count, seed).chunk(2)
    shift = torch.rand(count, 1, 2, generator=torch.Generator().manual_seed(seed)) - 0.5
    big = rasterize((first * 0.4 + 0.5) * side, (side, side), strokes=True)
    return big ^ rasterize((second * 0.15 + shift * 0.6 + 0.5) * side, (side, side))
