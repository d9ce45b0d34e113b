"""Generated outlines."""

import math

import torch
from torch import Tensor


def generate(count: int, seed: int = 0, device: torch.device | str = "cpu") -> Tensor:
    """Distinct outlines, float32 [count,200,2] within [-1, 1]."""
    generator = torch.Generator(device).manual_seed(seed)
    angle = torch.arange(200, device=device) * 2 * math.pi / 200
    k = torch.arange(2, 14, device=device)
    a, b = torch.randn(2, count, 12, generator=generator, device=device) * 0.5 / k
    radius = (a @ (k[:, None] * angle).cos() + b @ (k[:, None] * angle).sin()).exp()
    radius = radius / radius.amax(1, keepdim=True)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], 2)
