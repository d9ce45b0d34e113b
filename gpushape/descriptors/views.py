"""Views: simplified versions of a shape, in which look-alikes are closer together.

A view is named by its operations, such as `open 0.1, close 0.4`. `close R` fills gaps and `open R`
trims strands with a disk of R times the shape's spread; `isotropic` undoes stretch. `plain` has
none.
"""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor

from gpushape.compute.dispatch import accelerated
from gpushape.errors import InputError
from gpushape.geometry.contours import POINTS
from gpushape.geometry.lattice import STEP, to_lattice
from gpushape.geometry.rolling import roll_disk
from gpushape.geometry.sampling import resample_batch

Chain = tuple[float, ...]  # the disk's signed radius in each operation; 0 for `isotropic`
STRIDE = 2  # the disk rolls over every other point, which is as good at a quarter of the cost
SLIMMEST = 1e-3  # added to the variance both ways, as a share of the total, for needles
LEAST_RADIUS = 0.6 * STRIDE * STEP  # the disk must reach a neighbour


def views(points: Tensor, names: Sequence[str]) -> list[Tensor]:
    """Lattice points int32 [B,200,2] -> the same for each named view."""
    chains = [parse_view(name) for name in names]
    stages = sorted({chain[: depth + 1] for chain in chains for depth in range(len(chain))})
    done = dict(zip(stages, apply_chains(points, stages), strict=True)) if stages else {}
    return [done[chain] if chain else points for chain in chains]


@accelerated("views", lambda points, chains: 7e-5 * len(points) * len(chains), ("cpu",))
def apply_chains(points: Tensor, chains: list[Chain]) -> list[Tensor]:
    """The chains are in order, and each longer one extends another by an operation."""
    done: dict[Chain, Tensor] = {(): points}
    # Operations at one depth share a batch, since small jobs pay by the operation.
    for depth in range(1, max(map(len, chains)) + 1):
        due = [chain for chain in chains if len(chain) == depth]
        for group in ([c for c in due if c[-1]], [c for c in due if not c[-1]]):
            if group:
                inputs = torch.cat([done[chain[:-1]] for chain in group])
                outputs = to_lattice(_operate(inputs, [chain[-1] for chain in group]), POINTS)
                done.update(zip(group, outputs.view(len(group), *points.shape), strict=True))
    return [done[chain] for chain in chains]


def view_sources(points: Tensor, name: str) -> Tensor:
    """int64 [B,200]: for each point of a view, the point of the shape that it came from."""
    sources = torch.arange(POINTS, device=points.device).expand(len(points), -1)
    for radius in parse_view(name):
        polygons = _operate(points, [radius])
        nearest = torch.cdist(resample_batch(polygons, POINTS), polygons).argmin(2)
        sources = sources.gather(1, nearest * (POINTS // polygons.shape[1]))
        points = to_lattice(polygons, POINTS)
    return sources


@lru_cache
def parse_view(name: str) -> Chain:
    chain = []
    for operation in () if name == "plain" else name.split(","):
        match operation.split():
            case ["isotropic"]:
                chain.append(0.0)
            case ["close" | "open" as kind, radius] if radius.replace(".", "", 1).isdecimal():
                chain.append(float(radius) * (1 if kind == "close" else -1))
            case _:
                raise InputError(f"{name!r} is not a view")
    return tuple(chain)


def _operate(points: Tensor, radii: list[float]) -> Tensor:
    """One operation for each of `len(radii)` equal parts of a batch, as float64 polygons."""
    z = torch.view_as_complex(points.double())
    z = z - z.mean(1, keepdim=True)
    # The covariance's trace, and its difference between the axes as a complex number.
    total = torch.view_as_real(z).square().sum((1, 2)).clamp(min=1) * ((1 + SLIMMEST) / POINTS)
    stretch = z.square().mean(1) / total
    roundness = (1 - stretch.real.square() - stretch.imag.square()).sqrt()
    if not radii[0]:
        shear = (stretch / (1 + roundness))[:, None]
        return torch.view_as_real(z - shear * z.conj())
    spread = (total * roundness / 2).sqrt()  # the geometric mean of the axes' deviations
    size = spread.new_tensor(radii).repeat_interleave(len(points) // len(radii)) * spread
    return roll_disk(points[:, ::STRIDE], size.abs().clamp(min=LEAST_RADIUS).copysign(size))
