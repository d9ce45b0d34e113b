"""Polygons whose straight edges and symmetries provoke ties, and ways to move them."""

import numpy as np
import torch

from gpushape import generate, resample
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
