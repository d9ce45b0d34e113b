"""Even sampling of closed polygons, whatever their start, direction and density."""

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.compute.tiling import tile_results
from gpushape.errors import InputError
from gpushape.geometry.arrays import ArrayLike, Arrays, as_arrays, device_of
from gpushape.geometry.contours import POINTS, Contours

# Sampling starts at the vertex farthest from the centroid. Among vertices that are equally far,
# the radii a little way ahead and behind decide; a slight lean ahead parts mirror twins.
TIE = 1e-5
PROBE = 0.1459  # of the perimeter: no simple fraction, so no symmetry maps it onto itself
LEAN = 1.02

FLAT = 1e-7  # an outline whose area is below this share of its squared perimeter has none
_ARC_BITS = 62  # arc length is counted in integers, so that a sum over many rings loses nothing


def resample(outlines: ArrayLike, points: int = POINTS) -> Contours:
    """Spaces points evenly along closed outlines: [P,2], [B,P,2], or a list of any lengths.

    >>> resample([(0, 0), (4, 0), (0, 3)]).perimeter.tolist()
    [12.0]
    """
    batch = as_arrays(outlines)
    check_point_count(points)
    device = device_of(batch)

    def sample(tile: slice) -> Contours:
        samples, area, perimeter = sample_rings(*_rings(batch[tile], tile.start, device), points)
        valid = area > FLAT * perimeter.square()
        samples = samples.where(valid[:, None, None], 0)
        none = torch.zeros_like(valid)
        return Contours(samples, valid, area, perimeter, none.long(), valid.long(), none)

    item_bytes: int | list[int]
    if isinstance(batch, Tensor):
        item_bytes = 32 * (batch.shape[1] + points)
    else:
        item_bytes = [32 * (len(outline) + points) for outline in batch]
    return Contours.cat(tile_results(sample, len(batch), item_bytes, device))


def resample_batch(polygons: Tensor, points: int) -> Tensor:
    """Finite polygons [B,P,2] -> float64 [B,points,2], without the checks of `resample`."""
    count, length, _ = polygons.shape
    bounds = torch.arange(count + 1, device=polygons.device) * length
    return sample_rings(polygons.double().reshape(-1, 2), bounds, points)[0]


def check_point_count(points: int) -> None:
    if not 3 <= points <= 1_000_000:
        raise InputError(f"an outline takes from 3 to 1,000,000 points, not {points}")


def _rings(batch: Arrays, first_item: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Outlines laid end to end: vertices [V,2], and bounds [B+1] between them."""
    for outline in batch[:1] if isinstance(batch, Tensor) else batch:
        if outline.shape[1] != 2:
            raise InputError(f"an outline is [P,2], but got {list(outline.shape)}")
    if isinstance(batch, Tensor):
        vertices = batch.double().reshape(-1, 2)
        bounds = torch.arange(len(batch) + 1, device=device) * batch.shape[1]
    else:
        rings = [outline.to(device, torch.float64) for outline in batch]
        vertices = torch.cat(rings) if rings else torch.zeros(0, 2, dtype=torch.float64)
        bounds = torch.tensor([0, *map(len, batch)], device=device).cumsum(0)
    if vertices.numel() and not vertices.abs().amax() < 1e100:
        spoiled = (~(vertices.abs() < 1e100)).nonzero()[0, 0]
        item = first_item + int((bounds[1:] <= spoiled).sum())
        raise InputError(f"outline {item} has a coordinate that is NaN, infinite or above 1e100")
    return vertices, bounds


@accelerated(
    "resample", lambda vertices, bounds, points: 8e-8 * (len(vertices) + points * len(bounds))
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
