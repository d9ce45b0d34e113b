"""The moments of what rings enclose, by Green's theorem."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.geometry.regions import following

DIVISORS = (1, 6, 12, 6, 18, 12, 6)  # six for Simpson, times the power that x gains


@accelerated("moments", lambda vertices, *_: 1e-7 * len(vertices), ("cpu",))
def ring_moments(vertices: Tensor, bounds: Tensor, origins: Tensor, pixels: Tensor) -> Tensor:
    """float64 [R,7]: each ring's length, then the signed integrals of 1, x, y, x², xy and y².

    They are taken about `origins` [R,2]. Where `pixels` [R] is set, they are over whole pixels:
    an edge that cuts a corner counts as the half of a crack that it stands for.
    """
    if not len(vertices):
        return vertices.new_zeros(len(origins), 7)
    ring = torch.repeat_interleave(bounds.diff(), output_size=len(vertices))
    start = vertices - origins[ring]
    (x0, y0), (x1, y1) = start.T, start[following(bounds, len(start))].T
    length, rise = torch.hypot(x1 - x0, y1 - y0), y1 - y0
    crack = x0.where(vertices[:, 1] % 1 == 0, x1)
    x0, x1 = (crack.where(pixels[ring], x) for x in (x0, x1))

    def swept(x: Tensor, y: Tensor) -> Tensor:
        return x * torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y])

    # Simpson's rule is exact for cubics.
    sums = (swept(x0, y0) + 4 * swept((x0 + x1) / 2, (y0 + y1) / 2) + swept(x1, y1)) * rise
    terms = torch.cat([length[None], sums]).T.contiguous()
    totals = torch.segment_reduce(terms, "sum", offsets=bounds, unsafe=True, initial=0)
    return totals / totals.new_tensor(DIVISORS)
