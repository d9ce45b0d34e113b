"""The embedding as a module."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gpushape.compute.devices import cpu_for_mps
from gpushape.compute.gradients import warn_of_gradients
from gpushape.descriptors.angular import Scale
from gpushape.descriptors.projection import DIMENSIONS
from gpushape.geometry import Shapes
from gpushape.geometry.arrays import batch_axes
from gpushape.io.memory import AnyShapes, contours_of
from gpushape.methods.graphs import (
    as_operator,
    capturing,
    eagerly,
    result_axes,
    without_gradient,
)
from gpushape.methods.model import ModelLike, as_model, embedding_of


class ShapeEncoder(nn.Module):
    """Turns shapes into unit vectors [B,128], whose inner products are high for similar shapes.

    The result is float16, 256 bytes a shape; after `.float()` the module returns float32. It is on
    the input's GPU, or else on the module's device. An empty mask gives zeros, and masks [B,C,H,W]
    give [B,C,128]. It has no gradient.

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

    def forward(self, shapes: AnyShapes) -> Tensor:
        buffers = dict(self.named_buffers())
        if capturing() and isinstance(shapes, Tensor):
            scales = [size for scale in self.scales for size in scale]
            names, tensors = " ".join(buffers), list(buffers.values())
            return _operator(shapes, tensors, names, ";".join(self.views), scales, self.outer_only)
        warn_of_gradients("ShapeEncoder", shapes)
        return eagerly(_encode)(shapes, buffers, self.views, self.scales, self.outer_only)

    def extra_repr(self) -> str:
        return f"dimensions={DIMENSIONS}, views={self.views}"

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        """A checkpoint of a format 1 encoder makes this one such an encoder again."""
        if f"{prefix}projection" in state and f"{prefix}blend_projection" not in state:
            for name in dict(self.named_buffers()).keys() - {"projection", "centre", "output_like"}:
                delattr(self, name)
        super()._load_from_state_dict(state, prefix, *rest)


@cpu_for_mps
def _encode(
    shapes: AnyShapes,
    buffers: Mapping[str, Tensor],
    views: tuple[str, ...],
    scales: tuple[Scale, ...],
    outer_only: bool,
) -> Tensor:
    contours, like = contours_of(shapes, margin=False), buffers["output_like"]
    if contours.points.is_cpu and like.is_cuda:
        contours = contours.to(like.device)
    packed = Shapes.of(contours)
    vectors = embedding_of(views, scales, dict(buffers)).embed(
        packed.outer() if outer_only else packed
    )
    vectors = vectors.to(like.dtype).view(*batch_axes(shapes, len(vectors)), DIMENSIONS)
    return vectors.to(like.device) if vectors.is_cpu else vectors


def _like_vectors(shapes: Tensor, buffers: list[Tensor], names: str, *_: Any) -> Tensor:
    like = buffers[names.split().index("output_like")]
    device = like.device if shapes.device.type == "cpu" else shapes.device
    return like.new_empty(*result_axes(shapes), DIMENSIONS, device=device)


def _encode_captured(
    shapes: Tensor,
    buffers: list[Tensor],
    names: str,
    views: str,
    scales: list[int],
    outer_only: bool,
) -> Tensor:
    named = dict(zip(names.split(), buffers, strict=True))
    pairs = tuple(map(Scale, scales[::2], scales[1::2]))
    return _encode(shapes, named, tuple(views.split(";")), pairs, outer_only)


_operator = without_gradient(as_operator("encode", _encode_captured, _like_vectors), "ShapeEncoder")
