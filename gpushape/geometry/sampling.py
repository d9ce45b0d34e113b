"""Even sampling of closed polygons, whatever their start, direction and density."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated

# Sampling starts at the vertex farthest from the centroid. Among vertices that are equally far,
# the radii a little way ahead and behind decide; a slight lean ahead parts mirror twins.
TIE = 1e-5
PROBE = 0.1459  # of the perimeter: no simple fraction, so no symmetry maps it onto itself
LEAN = 1.02

_ARC_BITS = 62  # arc length is counted in integers, so that a sum over many rings loses nothing


def resample_batch(polygons: Tensor, points: int) -> Tensor:
    """Finite polygons [B,P,2] -> float64 [B,points,2], without the checks of `resample`."""
    count, length, _ = polygons.shape
    bounds = torch.arange(count + 1, device=polygons.device) * length
    return sample_rings(polygons.double().reshape(-1, 2), bounds, points)[0]


@accelerated(
    "sampling", lambda vertices, bounds, points: 8e-8 * (len(vertices) + points * len(bounds))
)
def sample_rings(vertices: Tensor, bounds: Tensor, points: int) -> tuple[Tensor, Tensor, Tensor]:
    """Rings laid end to end -> samples [B,points,2], area [B] and perimeter [B], in float64.

    Ring b is `vertices[bounds[b]:bounds[b + 1]]`. An empty ring gives zeros.
    """
    rings, device = len(bounds) - 1, vertices.device
    if not len(vertices):
        zeros = torch.zeros(rings, dtype=torch.float64, device=device)
        return zeros.new_zeros(rings, points, 2), zeros, zeros.clone()
    sizes = bounds.diff()
    ring = torch.repeat_interleave(sizes, output_size=len(vertices))  # [V]
    following = torch.arange(1, len(vertices) + 1, device=device)
    following = following.where(following < bounds[1:][ring], bounds[ring])

    def per_ring(values: Tensor, reduce: str = "sum") -> Tensor:
        return torch.segment_reduce(values, reduce, offsets=bounds, unsafe=True, initial=0)

    # Points are complex numbers from here on, relative to their ring's first vertex.
    z = torch.view_as_complex(vertices.double().contiguous())
    origin = z[bounds[:-1].clamp(max=len(z) - 1)] * (sizes > 0)
    z = z - origin[ring]
    edge = z[following] - z
    length = _squared(edge).sqrt()
    area = per_ring(z.real * edge.imag - z.imag * edge.real) / 2
    perimeter = per_ring(length)
    share = length / perimeter.clamp(min=1e-300)[ring]
    centroid = torch.view_as_complex(per_ring(torch.view_as_real((z + edge / 2) * share)))

    span = (share * 2.0 ** (_ARC_BITS - rings.bit_length())).round().long()
    reached = torch.cat([span.new_zeros(1), span.cumsum(0)])  # [V+1]
    ring_start, ring_span = reached[bounds[:-1]], reached[bounds].diff().clamp(min=1)
    heading = torch.where(area < 0, -ring_span, ring_span)

    def walk(rows: Tensor, start: Tensor, shares: Tensor) -> Tensor:
        """The points [R,S] at `shares` [S] of the perimeter past each ring's `start` [R]."""
        first = ring_start[rows, None]
        offset = reached[start, None] - first + (heading[rows, None] * shares).round().long()
        arc = first + offset % ring_span[rows, None]
        on = torch.searchsorted(reached, arc, right=True).sub_(1).clamp_(max=len(z) - 1)
        return z[on] + edge[on] * ((arc - reached[on]).double() / span[on].clamp(min=1))

    radius = _squared(z - centroid[ring])
    tied = (radius >= per_ring(radius, "max")[ring] * (1 - TIE)).nonzero()[:, 0]
    owner = ring[tied]
    probes = _squared(walk(owner, tied, radius.new_tensor([PROBE, -PROBE])) - centroid[owner, None])
    merit = LEAN * probes[:, 0] + probes[:, 1]
    best = torch.zeros_like(area).scatter_reduce(0, owner, merit, "amax")
    winners = tied.where(merit >= best[owner] * (1 - 1e-10), len(z) - 1)
    start = torch.full_like(sizes, len(z) - 1).scatter_reduce(0, owner, winners, "amin")

    shares = torch.arange(points, dtype=torch.float64, device=device) / points
    samples = walk(torch.arange(rings, device=device), start, shares)
    samples = samples * (perimeter > 0)[:, None] + origin[:, None]
    return torch.view_as_real(samples), area.abs(), perimeter


def _squared(z: Tensor) -> Tensor:
    return z.real.square() + z.imag.square()
