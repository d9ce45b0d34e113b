"""Windows: stretches of a shape's rings, described without their place, turn and size.

A window is centred where its ring bends most or least, as seen at the window's own length. A piece
and the shape that it came from agree on such places, so a few dozen windows cover a shape.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.columns import Columns
from gpushape.compute.dispatch import accelerated
from gpushape.compute.products import squared_norms
from gpushape.compute.ragged import spread
from gpushape.descriptors.projection import to_int8
from gpushape.geometry import POINTS, Shapes
from gpushape.geometry.lattice import as_complex
from gpushape.options import Invariance

# In steps. A piece's scale is not known, so it has every length that a whole shape's could be.
WHOLE_LENGTHS = (22.0, 33.0, 50.0, 75.0)
PIECE_LENGTHS = tuple(21 * 1.13**n for n in range(18))
STRETCH_LENGTHS = tuple(25 * 1.05**n for n in range(29))  # few of an open stretch's can fit

# A bend is measured every twelfth of a window, between the means of three of its quarters.
CELLS, BOX = 12, 3
LEVEL = 1e-6  # bends that differ by less are equal
MEANS, HARMONICS = 16, 14
WIDTH = 2 * HARMONICS + 4  # the last four columns are for a turn and a size
SCALE, _CUE_SCALE = 127, 64
ROUNDING = 30  # a squared distance between codes that sampling alone may cause


@dataclass(frozen=True)
class Windows(Columns):
    """Points are complex numbers on the lattice of the window's shape."""

    codes: Tensor  # int8 [W,32]: the harmonics, turned so that the first is real
    centres: Tensor  # complex [W]
    axes: Tensor  # complex [W]: the first harmonic's direction, and the size of them all
    owners: Tensor  # int64 [W]: the row of its shape

    @classmethod
    def of(cls, shapes: Shapes, lengths: tuple[float, ...]) -> Self:
        points = (shapes.steps.float().cumsum(1) - shapes.steps).flatten(0, 1)
        owners = torch.arange(len(shapes), device=shapes.device)
        sizes = torch.full_like(owners, POINTS)
        if len(rings := shapes.others.values):
            points = torch.cat([points, shapes.edges().start.float()])
            sizes = torch.cat([sizes, rings.steps.counts])
            owners = torch.cat([owners, shapes.others.rows()])
        codes, centres, axes, ring = cut_windows(points, sizes, points.new_tensor(lengths))
        return cls(codes, centres, axes, owners[ring])

    @classmethod
    def of_wholes(cls, shapes: Shapes, invariance: Invariance) -> Self:
        windows = cls.of(shapes.outer() if invariance.outer_only else shapes, WHOLE_LENGTHS)
        return windows.cued(as_complex(shapes.frame[:, 2:]), invariance)

    def detail(self) -> Tensor:
        """[W]: each code's squared distance from a straight window's."""
        return squared_norms(self.codes[:, 1 : 2 * HARMONICS]) + ROUNDING

    def mirrored(self) -> Self:
        """Those of the mirror images (y -> -y), whose rings run the other way."""
        signs = self.codes.new_tensor([1, -1, -1, 1]).repeat(WIDTH // 4)
        centres, axes = self.centres.conj_physical(), -self.axes.conj()
        return type(self)(self.codes * signs, centres, axes, self.owners)

    def cued(self, units: Tensor, invariance: Invariance) -> Self:
        """With the turn and the size in their codes, where those count. `units` is complex [B]."""
        if not (invariance.upright or invariance.same_size):
            return self
        posed = (self.axes * units[self.owners]).log()
        cues = (1j * torch.stack([posed.imag, posed.real], 1)).exp()
        cues = cues * self.codes.new_tensor([invariance.upright, invariance.same_size])
        cues = to_int8(torch.view_as_real(cues).flatten(1).nan_to_num(), _CUE_SCALE)
        return replace(self, codes=torch.cat([self.codes[:, : 2 * HARMONICS], cues], 1))


def basis() -> Tensor:
    """[MEANS,HARMONICS]: cosines, weighted so that they describe directions more than places."""
    orders = torch.arange(1, HARMONICS + 1, dtype=torch.float32, device="cpu")
    along = (torch.arange(MEANS, dtype=torch.float32, device="cpu") + 0.5) / MEANS
    return (math.pi * along[:, None] * orders).cos() * orders


@accelerated("windows", lambda points, sizes, lengths: 8e-8 * len(points) * len(lengths), ("cpu",))
def cut_windows(points: Tensor, sizes: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
    """Rings of `sizes` [R] laid end to end [V,2] -> codes, centres, axes, and each one's ring."""
    z, ends = torch.view_as_complex(points.double()), sizes.cumsum(0)
    sums, firsts = F.pad(z.cumsum(0), (1, 0)), ends - sizes

    def integral(ring: Tensor, along: Tensor) -> Tensor:
        """The sum of a ring's points, as far as any real number of steps `along` it."""
        first, size, whole = firsts[ring], sizes[ring], along.floor().long()
        laps, at = whole.div(size, rounding_mode="floor"), first + whole % size
        return sums[at] + z[at] * (along - whole) + laps * (sums[first + size] - sums[first])

    counts = (CELLS * sizes[:, None] / lengths.double()).round().long().flatten()
    counts = counts * (counts >= CELLS)  # no window is longer than its ring
    run, cell = spread(counts)
    ring, count = run // len(lengths), counts[run]
    stride = sizes[ring].double() / count

    def shifted(values: Tensor, cells: int) -> Tensor:
        return values[torch.arange(len(cell), device=z.device) - cell + (cell + cells) % count]

    boxes = integral(ring, (cell + BOX / 2) * stride) - integral(ring, (cell - BOX / 2) * stride)
    bend = _angle((shifted(boxes, BOX) - boxes) * (boxes - shifted(boxes, -BOX)).conj())
    rise, fall = bend - shifted(bend, -1), bend - shifted(bend, 1)
    at = ((rise.abs() > LEVEL) & (rise.sign() * fall > -LEVEL / 2)).nonzero()[:, 0]
    middle = cell[at] + (rise - fall)[at] / (rise + fall)[at] / 2  # the top of a parabola

    marks = torch.linspace(-CELLS / 2, CELLS / 2, MEANS + 1, dtype=torch.float64, device=z.device)
    means = integral(ring[at, None], (middle[:, None] + marks) * stride[at, None]).diff()
    means = means / (stride[at, None] * (CELLS / MEANS))
    harmonics = means @ basis().to(means)
    axes = harmonics[:, 0].sgn() * harmonics.norm(dim=1)
    codes = to_int8(torch.view_as_real(harmonics / axes[:, None]).flatten(1).nan_to_num(), SCALE)
    centres, axes = means.mean(1).to(torch.complex64), axes.to(torch.complex64)
    return F.pad(codes, (0, 4)), centres, axes, ring[at]


def _angle(turns: Tensor) -> Tensor:
    """From -2 to 2, and in the order of the true angles, which cost far more."""
    return turns.imag.sign() * (1 - turns.real / (turns.abs() + 1e-30)).clamp(min=0).mul(2).sqrt()
