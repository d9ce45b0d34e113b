"""The embedding as a module."""

import torch
from torch import Tensor, nn

from gpushape.compute.devices import cpu_for_mps
from gpushape.descriptors.embedding import Embedding
from gpushape.geometry import Shapes, ShapesLike, as_contours
from gpushape.methods.model import ModelLike, as_model


class ShapeEncoder(nn.Module):
    """Turns shapes into unit vectors [B,128], whose inner products are high for similar shapes.

    The result is float16, 256 bytes a shape; after `.float()` the module returns float32. It is on
    the input's GPU, or else on the module's device. An empty mask gives zeros.

    >>> ShapeEncoder()(masks).shape
    torch.Size([8, 128])
    """

    projection: Tensor
    centre: Tensor
    output_like: Tensor

    def __init__(self, model: ModelLike = None) -> None:
        super().__init__()
        embedding = as_model(model).embedding
        self.views, self.scales = embedding.views, embedding.scales
        self.register_buffer("projection", embedding.projection.clone())
        self.register_buffer("centre", embedding.centre.clone())
        self.register_buffer("output_like", torch.empty(0, dtype=torch.float16), persistent=False)

    @cpu_for_mps
    def forward(self, shapes: ShapesLike) -> Tensor:
        contours = as_contours(shapes)
        if contours.points.is_cpu and self.projection.is_cuda:
            contours = contours.to(self.projection.device)
        embedding = Embedding(self.views, self.scales, self.projection, self.centre)
        vectors = embedding.embed(Shapes.of(contours)).to(self.output_like.dtype)
        return vectors.to(self.output_like.device) if vectors.is_cpu else vectors

    def extra_repr(self) -> str:
        return f"dimensions={len(self.centre)}, views={self.views}"
