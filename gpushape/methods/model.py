"""A model: every learned or tuned setting that the methods use, in one small file."""

import json
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from gpushape.descriptors.angular import Scale, first_bins
from gpushape.descriptors.embedding import Blend, Embedding
from gpushape.descriptors.outline import OutlineEmbedding
from gpushape.descriptors.projection import Projection
from gpushape.errors import InputError
from gpushape.matching.alignment import Band
from gpushape.methods.fusion import FieldWeights, MarginWeights, OutlineWeights, Weights
from gpushape.outputs import PathLike, atomic_write, check_output

MAX_BYTES = 1 << 26
DEFAULT_PATH = Path(__file__).with_name("default.safetensors")


class Aligning(NamedTuple):
    """What `accurate` aligns, and how."""

    views: tuple[str, ...]
    gains: tuple[float, ...]  # the higher, the sooner two points of a view count as unrelated
    places: int
    spans: tuple[int, ...]
    band: Band


@dataclass(frozen=True)
class Model:
    """The learned and tuned settings of the methods. `fit` makes one for your own collection.

    >>> Model.default().save("my.model")
    >>> Model.load("my.model") == Model.default()
    True
    """

    scales: tuple[Scale, ...]  # of `apbap`
    deviations: tuple[float, ...]  # of each scale's χ²
    embedding: Embedding  # of `fast` and `accurate`
    aligning: Aligning  # of `accurate`, as are the next two
    weights: Weights
    margin: Projection | None = None  # format 1 has none
    packed: Tensor = field(init=False, repr=False, compare=False)  # `to_bytes`, for torch's graphs

    def __post_init__(self) -> None:
        packed = torch.frombuffer(bytearray(self.to_bytes()), dtype=torch.uint8)
        object.__setattr__(self, "packed", packed)

    @property
    def format(self) -> int:
        return 2 if self.embedding.blend else 1

    @classmethod
    @cache
    def default(cls) -> "Model":
        """The model in the package, learned from generated shapes."""
        return cls.load(DEFAULT_PATH)

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        try:
            with Path(path).expanduser().open("rb") as file:
                return cls.from_bytes(file.read(MAX_BYTES))
        except OSError as error:
            raise InputError(f"cannot read the model {path}: {error.strerror}") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def save(self, path: PathLike) -> None:
        with atomic_write(check_output(path)) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        outline, aligning, weights = self.embedding.outline, self.aligning, self.weights.outline
        views = zip(aligning.views, aligning.gains, weights.penalties, weights.shares, strict=True)
        tensors = self.embedding.tensors()
        recipe = {
            "format": self.format,
            "deviations": dict(zip(map(str, self.scales), self.deviations, strict=True)),
            "embedding": {"views": outline.views, "scales": list(map(str, outline.scales))},
            "fusion": {
                "views": list(views),
                "embedding_share": weights.embedding_share,
                "least_detail": weights.least_detail,
                "places": aligning.places,
                "steps": aligning.spans,
                "band": aligning.band,
            },
        }
        if self.format > 1:
            recipe["field"] = self.weights.field._asdict()
        if self.margin:
            recipe["margin"] = self.weights.margin._asdict()
            tensors |= self.margin.tensors("margin_")
        text = torch.frombuffer(bytearray(json.dumps(recipe).encode()), dtype=torch.uint8)
        tensors = {"recipe": text, **tensors}
        return safetensors.torch.save({name: x.contiguous() for name, x in tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        try:
            tensors = safetensors.torch.load(data)
            recipe = json.loads(tensors["recipe"].numpy().tobytes())
            if load := _LOADERS.get(recipe["format"]):
                return load(recipe, tensors)
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError("not a gpushape model, or a damaged one") from error
        raise InputError(f"the model has format {recipe['format']}, which needs a newer gpushape")


ModelLike = Model | PathLike | None


def as_model(model: ModelLike) -> Model:
    if model is None:
        return Model.default()
    return model if isinstance(model, Model) else Model.load(model)


def embedding_of(
    views: tuple[str, ...], scales: tuple[Scale, ...], tensors: dict[str, Tensor]
) -> Embedding:
    """From `Embedding.tensors`. Format 1 has no filters, and judges pose by the default's."""
    learned = partial(Projection.named, tensors)
    outline = OutlineEmbedding(views, scales, learned(""))
    if outline.projection.matrix.shape[1:] != (len(views) * first_bins(scales)[-1],):
        raise ValueError("the projection does not fit the recipe")
    if "blend_projection" not in tensors:
        return Embedding(outline, Model.default().embedding.filters, None)
    return Embedding(outline, learned("filters_"), Blend(learned("field_"), learned("blend_")))


def _format_1(recipe: dict[str, Any], tensors: dict[str, Tensor]) -> Model:
    scales, deviations = zip(*recipe["deviations"].items(), strict=True)
    embedded, fusion = recipe["embedding"], recipe["fusion"]
    views, gains, penalties, shares = zip(*fusion["views"], strict=True)
    if fusion["places"] not in range(4, 129, 4):
        raise ValueError("outlines cannot be aligned at this many places")
    return Model(
        tuple(map(Scale.parse, scales)),
        deviations,
        embedding_of(
            tuple(embedded["views"]), tuple(map(Scale.parse, embedded["scales"])), tensors
        ),
        Aligning(views, gains, fusion["places"], tuple(fusion["steps"]), Band(*fusion["band"])),
        Weights(
            OutlineWeights(penalties, shares, fusion["embedding_share"], fusion["least_detail"])
        ),
    )


def _format_2(recipe: dict[str, Any], tensors: dict[str, Tensor]) -> Model:
    model = _format_1(recipe, tensors)
    if not model.embedding.blend:
        raise ValueError("the field's projections are missing")
    field, margin = FieldWeights(**recipe["field"]), MarginWeights(**recipe.get("margin", {}))
    return replace(
        model,
        weights=Weights(model.weights.outline, field, margin),
        margin=Projection.named(tensors, "margin_") if "margin" in recipe else None,
    )


_LOADERS = {1: _format_1, 2: _format_2}
