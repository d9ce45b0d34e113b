"""Random shapes with holes, parts and strokes, and variations of any whole shape.

Rings may cross each other. No descriptor minds, and these shapes are only learned from.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.ragged import spread
from gpushape.geometry.generate import Dice, bend, centred, generate, turn, vary
from gpushape.geometry.rings import Edges
from gpushape.geometry.sampling import resample_batch

_FIGURES = 5  # the most holes or parts, besides a lining
_RING_POINTS = 48
_SPINE_POINTS = 60


def generate_compound(
    count: int, seed: int = 0, device: torch.device | str = "cpu"
) -> tuple[Tensor, Edges]:
    """Main rings float64 [count,200,2], and the other rings. Half the shapes have none."""
    generator = torch.Generator(device).manual_seed(seed)
    dice, blobs = Dice(count, generator), _complex(generate(count, seed, device))
    lone = dice.chance(0.5)
    main = blobs.where(lone, _figure(blobs, dice, plain=0.45, stroke=0.25))  # [B,200]
    reach = main.abs().amin(1, keepdim=True).clamp(min=0.35)  # the room inside
    figures, apart, in_row = dice.log_uniform(1, _FIGURES + 1), dice.chance(0.4), dice.chance(0.3)
    heading = _eighths(dice)

    lining = (main * dice.uniform(0.6, 0.88)).flip(1)
    rings, present = [lining], [dice.chance(0.2)]
    for nth in range(_FIGURES):
        ring = _figure(blobs.roll(nth + 1, 0), dice, plain=0.4, stroke=0.45)
        outside = apart & dice.chance(0.8)
        size = dice.uniform(0.3, 0.75) * torch.where(outside, 1.2, reach / figures.sqrt())
        place = _eighths(dice) * torch.where(
            outside, dice.uniform(1, 1.6) + size, dice.uniform(0, 1) * (reach - size)
        )
        ring = ring * size + place
        ring = ring.where(outside | present[0], ring.flip(1))  # within a lining, it is a part
        if nth:  # copies in a row, or mirrored pairs
            first, last = rings[1], rings[-1]
            step = heading * (-1) ** nth * ((nth + 1) // 2) * torch.where(apart, 1.2, reach / 2)
            ring = (-last.conj().flip(1)).where(dice.chance(0.3) & (nth % 2 == 1), ring)
            ring = (first + step).where(in_row, ring)
        rings.append(ring)
        present.append(figures >= nth + 1)

    kept = torch.cat(present, 1) & ~lone  # [B,rings]
    start = torch.view_as_real(torch.stack(rings, 1)[kept]).double()
    start = start[:, torch.arange(_RING_POINTS, device=device) * main.shape[1] // _RING_POINTS]
    bounds = F.pad(kept.sum(1).cumsum(0), (1, 0)) * _RING_POINTS
    edges = Edges(start.flatten(0, 1), start.roll(-1, 1).flatten(0, 1), bounds)
    return torch.view_as_real(main).double(), edges


def vary_compound(
    outlines: Tensor, edges: Edges, generator: torch.Generator
) -> tuple[Tensor, Edges]:
    """Vary whole shapes, without turning them: main rings [B,200,2] and their other rings.

    A lone ring varies as in `vary`. Otherwise rings shift, swell or vanish, and all bend together.
    """
    count, n, _ = outlines.shape
    dice, sizes = Dice(count, generator), edges.bounds.diff()
    owner = torch.repeat_interleave(sizes)  # [E]
    main, others = _complex(outlines), _complex(torch.stack([edges.start, edges.end], 1))
    centre = main.mean(1, keepdim=True)
    radius = (main - centre).abs().square().mean(1, keepdim=True).sqrt().clamp(min=1e-30)
    main, others = (main - centre) / radius, (others - centre[owner]) / radius[owner]  # [E,2]

    opens = (edges.start != edges.end.roll(1, 0)).any(1) | (owner != owner.roll(1))
    opens[:1] = True
    ring = opens.cumsum(0) - 1
    luck = Dice(int(opens.sum()), generator)
    middle = others.new_zeros(luck.count, 2).index_add_(0, ring, others)[:, :1]
    middle = middle / ring.bincount()[:, None]
    moved = middle + torch.complex(luck.normal(), luck.normal()) * 0.08
    others = (others - middle[ring]) * (luck.normal() * 0.25).exp()[ring] + moved[ring]
    kept = ~luck.chance(0.15)[ring, 0]

    # Each shape's points share a row, so that they bend together.
    column = n + 2 * spread(sizes)[1][:, None] + torch.arange(2, device=dice.device)
    z = F.pad(main, (0, 2 * int(sizes.amax())))
    z[owner[:, None], column] = others
    z = bend(z, dice, dice.uniform(0, 0.15))
    z = torch.view_as_real(z + z.conj() * dice.heading() * dice.uniform(0, 0.3)).double()
    lone = resample_batch(vary(outlines, generator), n)
    start, end = z[owner[:, None], column][kept].unbind(1)
    bounds = F.pad(kept.cumsum(0), (1, 0))[edges.bounds]
    return lone.where(sizes[:, None, None] == 0, z[:, :n]), Edges(start, end, bounds)


def _figure(blobs: Tensor, dice: Dice, plain: float, stroke: float) -> Tensor:
    """complex [B,n] of unit radius: a disc or rounded box, a stroke, or else the blob."""
    n, kind = blobs.shape[1], dice.uniform(0, 1)
    circle = turn(torch.arange(n, device=dice.device) * (2 * math.pi / n))
    power = dice.log_uniform(3, 20).where(dice.chance(0.55), 2)
    box = circle / (circle.real.abs() ** power + circle.imag.abs() ** power) ** (1 / power)
    box = torch.complex(box.real, box.imag * dice.uniform(0.4, 1).where(dice.chance(0.5), 1))
    boxes, strokes = (
        _complex(resample_batch(torch.view_as_real(z), n)) for z in (box, _stroke(dice))
    )
    figure = boxes.where(kind < plain, strokes.where(kind < plain + stroke, blobs))
    return centred(figure) * _eighths(dice)


def _stroke(dice: Dice) -> Tensor:
    """The outline of a pen's path, which has up to three corners or bends."""
    along = torch.linspace(0, 1, _SPINE_POINTS, device=dice.device)
    heading, corners = torch.zeros_like(along), dice.uniform(0, 4).floor()
    for nth in range(3):
        at = (nth + 1 + dice.normal() * 0.2) / (corners + 1)
        softness = dice.uniform(0.1, 0.5).where(dice.chance(0.4), 0.04)
        angle = dice.uniform(-3.5, 3.5).round() * (math.pi / 4) * (nth < corners)
        heading = heading + angle * ((along - at) / softness + 0.5).clamp(0, 1)
    spine = turn(heading).cumsum(1) / _SPINE_POINTS
    side = 1j * turn(heading) * dice.log_uniform(0.04, 0.2) / (1 + corners / 2)
    return torch.cat([spine - side, (spine + side).flip(1)], 1)


def _eighths(dice: Dice) -> Tensor:
    """A turn by right angles, or less often by half of one, as in drawn things."""
    return turn((dice.uniform(0, 4).floor() + dice.chance(0.25) / 2) * (math.pi / 2))


def _complex(points: Tensor) -> Tensor:
    return torch.view_as_complex(points.float().contiguous())
