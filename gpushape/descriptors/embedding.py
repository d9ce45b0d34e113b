"""The embedding: AP/BAP histograms of a few views, projected to a short unit vector."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.products import inner_products
from gpushape.compute.tiling import map_tiles
from gpushape.descriptors.angular import Scale, histograms
from gpushape.descriptors.views import views
from gpushape.geometry import Shapes

DIMENSIONS = 128
CODE_SCALE = 320  # from a unit vector to its int8 code, which then clips at 4.5 deviations
_ROOT_SCALE = 9  # √200 times this fits int8
VIEW_BYTES = 1 << 14  # working memory for one view of one shape


@dataclass(frozen=True, eq=False)
class Embedding:
    views: tuple[str, ...]
    scales: tuple[Scale, ...]
    projection: Tensor  # int8 [D,F]; equal for a bin and its mirror image
    centre: Tensor  # int32 [D]: the projection of the mean features

    def embed(self, shapes: Shapes) -> Tensor:
        """Unit vectors float64 [B,D]; zeros where there is no shape."""

        def embed_tile(tile: slice) -> Tensor:
            some = shapes[tile]
            return self.project(views(some.lattice(), self.views)) * some.valid[:, None]

        return map_tiles(embed_tile, len(shapes), VIEW_BYTES * len(self.views), shapes.device)

    def codes(self, shapes: Shapes) -> Tensor:
        """The vectors as int8, unless the shapes carry them already."""
        return to_codes(self.embed(shapes)) if shapes.codes is None else shapes.codes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Embedding) and all(
            a is b or (torch.equal(a, b) if isinstance(a, Tensor) else a == b)
            for a, b in zip(vars(self).values(), vars(other).values(), strict=True)
        )

    def __hash__(self) -> int:
        return hash((self.views, self.scales))

    def project(self, viewed: list[Tensor]) -> Tensor:
        """The same, from each view's lattice points."""
        device = viewed[0].device
        products = inner_products(root_histograms(viewed, self.scales), self.projection.to(device))
        return F.normalize((products - self.centre.to(device)).double())


def root_histograms(viewed: list[Tensor], scales: tuple[Scale, ...]) -> Tensor:
    """int8 [B,F]. Square roots turn χ² into something close to a Euclidean distance."""
    counts = histograms(torch.stack(viewed, 1).flatten(0, 1), scales)
    roots = counts.float().sqrt_().mul_(_ROOT_SCALE).round_().to(torch.int8)
    return roots.view(len(viewed[0]), len(viewed) * counts.shape[1])


def to_codes(vectors: Tensor) -> Tensor:
    return (vectors * CODE_SCALE).round_().clamp_(-127, 127).to(torch.int8)
