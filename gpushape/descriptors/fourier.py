"""Elliptic Fourier coefficients of polygons, after Kuhl and Giardina (1982)."""

import math

import torch
from torch import Tensor

from gpushape.compute.ragged import Ragged
from gpushape.geometry.regions import following


def elliptic_fourier(rings: Ragged[Tensor], harmonics: int) -> Tensor:
    """float64 [B,harmonics,4]: x = Σ a cos nt + b sin nt, and y = Σ c cos nt + d sin nt.

    The angle t follows arc length from each ring's first vertex.
    """
    vertices, bounds, ring = rings.values, rings.bounds(), rings.rows()
    if not len(vertices):
        return vertices.new_zeros(len(rings), harmonics, 4)

    def per_ring(values: Tensor) -> Tensor:
        return torch.segment_reduce(values, "sum", offsets=bounds, unsafe=True, initial=0)

    ahead = following(bounds, len(vertices))
    edges = vertices[ahead] - vertices
    lengths = edges.norm(dim=1)
    perimeter, headings = per_ring(lengths), edges / lengths.clamp(min=1e-300)[:, None]
    # Summed by parts, each corner counts once: by its change of heading, at its own angle. The
    # angles run on from ring to ring, which is harmless as each ring adds a whole turn.
    corners = (headings - headings[ahead]).to(torch.complex128)
    angles = (lengths / perimeter.clamp(min=1e-300)[ring]).cumsum(0) % 1 * (2 * math.pi)
    turn, sums = torch.complex(angles.cos(), angles.sin())[:, None], []
    for n in range(1, harmonics + 1):
        sums.append(per_ring(torch.view_as_real(corners.mul_(turn)).flatten(1)) / n**2)
    return torch.stack(sums, 1) * (perimeter / (2 * math.pi**2))[:, None, None]


def normalized(coefficients: Tensor) -> Tensor:
    """Rids them of size, turn, start and direction: a₁ = 1, b₁ = c₁ = 0 and d₁ ≥ 0.

    Of the first ellipse's two ends, the start is the one that makes a₂ + c₂ positive.
    """
    if not coefficients.shape[1]:
        return coefficients
    # Each harmonic is a circle run forwards plus one run backwards.
    a, b, c, d = coefficients.unbind(2)
    circles = torch.stack([torch.complex(a + d, c - b), torch.complex(a - d, c + b)]) / 2
    radii = circles[..., :1].abs()
    circles = circles.where(radii[0] >= radii[1], circles.flip(0))
    phase, back_phase = circles[..., :1].angle()
    orders = torch.arange(1, a.shape[1] + 1, device=a.device)
    start, turn = orders * (back_phase - phase) / 2, (phase + back_phase) / 2
    circles = circles * torch.polar(1 / radii.sum(0), torch.stack([start, -start]) - turn)
    at_start, across = circles[0] + circles[1], circles[0] - circles[1]
    other_end = (at_start.real + at_start.imag)[:, 1:2].sum(1, keepdim=True) < 0
    signs = torch.where(other_end & (orders % 2 == 0), -1, 1)[..., None]
    return torch.stack([at_start.real, -across.imag, at_start.imag, across.real], 2) * signs
