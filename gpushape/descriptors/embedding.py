"""A whole shape's embedding, which blends its main ring's with its edge field's, and its codes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from gpushape.compute.ragged import Ragged
from gpushape.compute.tiling import parallel_tiles
from gpushape.descriptors.outline import VIEW_BYTES, OutlineEmbedding
from gpushape.descriptors.projection import Projection, to_int8
from gpushape.descriptors.spectrum import Spectra, invariants, pose_codes
from gpushape.geometry.shapes import Codes, Shapes

T = TypeVar("T")

OUTLINE_SHARES = (0.68, 0.2)  # of the embedding, for a lone ring and for a compound shape


class Blend(NamedTuple):
    field: Projection  # from a spectrum's invariants to the field's embedding
    both: Projection  # from the two embeddings to one


@dataclass(frozen=True)
class Embedding:
    outline: OutlineEmbedding
    filters: Projection  # from an edge field to its spectrum
    blend: Blend | None  # a format 1 model has none, and sees main rings only

    def embed(self, shapes: Shapes) -> Tensor:
        """Unit vectors float64 [B,D]; zeros where there is no shape."""

        def embed_tile(tile: Shapes) -> Tensor:
            vectors = self.outline.embed(tile.lattice())
            if self.blend:
                vectors = self.blended(vectors, Spectra.of(tile, self.filters))
            return vectors * tile.valid[:, None]

        return torch.cat(self._tiles(embed_tile, shapes))

    def blended(self, outline: Tensor, spectra: Spectra) -> Tensor:
        if not self.blend:
            return outline
        field = self.blend.field(invariants(spectra.waves))
        return self.blend.both(side_by_side(outline, field, spectra.compound))

    def encode(self, shapes: Shapes) -> Shapes:
        """The shapes with all that an index keeps for scanning them."""
        if not self.blend:
            return replace(shapes, codes=Codes(to_int8(self.embed(shapes))), outer_codes=None)

        def encode_tile(tile: Shapes) -> tuple[Codes, Codes]:
            outline = self.outline.embed(tile.lattice())
            whole = self._codes(outline, tile)
            if not len(tile.others.values):
                return whole, whole[:0]
            rows = tile.others.counts.nonzero()[:, 0]
            return whole, self._codes(outline[rows], tile[rows].outer())

        whole, outer = map(Codes.cat, zip(*self._tiles(encode_tile, shapes), strict=True))
        own = Ragged(shapes.others.counts.clamp(max=1), outer)
        return replace(shapes, codes=whole, outer_codes=own)

    def placing(self, shapes: Shapes) -> tuple[Tensor, Tensor]:
        """The pose codes and sizes, unless the shapes carry them already."""
        if shapes.codes and shapes.codes.pose is not None and shapes.codes.size is not None:
            return shapes.codes.pose, shapes.codes.size

        def place(tile: Shapes) -> tuple[Tensor, Tensor]:
            spectra = Spectra.of(tile, self.filters)
            return pose_codes(spectra.upright(tile.frame)), spectra.size

        pose, size = map(torch.cat, zip(*self._tiles(place, shapes), strict=True))
        return pose, size

    def tensors(self) -> dict[str, Tensor]:
        """What was learned, under the names that a file or a module gives it."""
        tensors = self.outline.projection.tensors("")
        if self.blend:
            tensors |= self.filters.tensors("filters_") | self.blend.field.tensors("field_")
            tensors |= self.blend.both.tensors("blend_")
        return tensors

    def _codes(self, outline: Tensor, shapes: Shapes) -> Codes:
        spectra = Spectra.of(shapes, self.filters)
        form = to_int8(self.blended(outline, spectra))
        return Codes(form, pose_codes(spectra.upright(shapes.frame)), spectra.size)

    def _tiles(self, function: Callable[[Shapes], T], shapes: Shapes) -> list[T]:
        item_bytes = VIEW_BYTES * len(self.outline.views)
        return parallel_tiles(lambda t: function(shapes[t]), len(shapes), item_bytes, shapes.device)


def side_by_side(outline: Tensor, field: Tensor, compound: Tensor) -> Tensor:
    """Two unit vectors [B,D] -> int8 [B,2D]. The outline's counts less in a compound shape."""
    lone, least = OUTLINE_SHARES
    share = lone + (least - lone) * compound[:, None]
    return to_int8(torch.cat([outline * share.sqrt(), field * (1 - share).sqrt()], 1))
