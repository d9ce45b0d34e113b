"""The embedding as a module."""

from typing import Any

import torch
from torch import Tensor, nn

from gpushape.compute.devices import cpu_for_mps
from gpushape.descriptors.projection import DIMENSIONS
from gpushape.geometry import Shapes
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.methods.model import ModelLike, as_model, embedding_of


class ShapeEncoder(nn.Module):
    """Turns shapes into unit vectors [B,128], whose inner products are high for similar shapes.

    The result is float16, 256 bytes a shape; after `.float()` the module returns float32. It is on
    the input's GPU, or else on the module's device. An empty mask gives zeros.

    >>> ShapeEncoder()(masks).shape
    torch.Size([8, 128])
    """

    output_like: Tensor

    def __init__(self, model: ModelLike = None, *, outer_only: bool = False) -> None:
        super().__init__()
        self.outer_only = outer_only
        embedding = as_model(model).embedding
        self.views, self.scales, _ = embedding.outline
        for name, tensor in embedding.tensors().items():
            self.register_buffer(name, tensor.clone())
        self.register_buffer("output_like", torch.empty(0, dtype=torch.float16), persistent=False)

    @cpu_for_mps
    def forward(self, shapes: AnyShapes) -> Tensor:
        contours, like = contours_of(shapes, margin=False), self.output_like
        if contours.points.is_cpu and like.is_cuda:
            contours = contours.to(like.device)
        embedding = embedding_of(self.views, self.scales, dict(self.named_buffers()))
        packed = Shapes.of(contours)
        vectors = embedding.embed(packed.outer() if self.outer_only else packed).to(like.dtype)
        return vectors.to(like.device) if vectors.is_cpu else vectors

    def extra_repr(self) -> str:
        return f"dimensions={DIMENSIONS}, views={self.views}"

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        """A checkpoint of a format 1 encoder makes this one such an encoder again."""
        if f"{prefix}projection" in state and f"{prefix}blend_projection" not in state:
            for name in dict(self.named_buffers()).keys() - {"projection", "centre", "output_like"}:
                delattr(self, name)
        super()._load_from_state_dict(state, prefix, *rest)
