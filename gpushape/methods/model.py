"""A model: every learned or tuned setting that the methods use, in one small file."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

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
from gpushape.outputs import PathLike, atomic_write, check_output

MAX_BYTES = 1 << 26
DEFAULT_PATH = Path(__file__).with_name("default.safetensors")
_FUSION_KEYS = ("views", "embedding_share", "least_detail", "places", "steps", "band")


class View(NamedTuple):
    name: str
    gain: float  # of its features: the higher, the sooner two points count as unrelated
    penalty: float  # multiplies its cost before the cheapest view is chosen
    share: float = 0  # of its cost that is added whichever view wins


class Fusion(NamedTuple):
    """outline = (min(penalty · cost) + Σ share · cost + embedding_share · fast) / detail

    Intricate shapes of one kind lie farther apart than plain ones. `detail` makes up for that: it
    is `least_detail` plus the pair's mean spread of features along the first view.
    """

    views: tuple[View, ...]
    embedding_share: float
    least_detail: float
    places: int
    spans: tuple[int, ...]
    band: Band


class FieldFusion(NamedTuple):
    """distance = (1 - share) · outline + share · gain · min(field, cap) + embedding_share · fast

    Fields farther apart than the cap are unrelated, and then only the outlines can tell, since
    limbs may have moved.
    """

    lone_share: float  # between shapes of one ring
    compound_share: float  # between compound shapes, and between any that are upright
    gain: float
    cap: float
    upright_cap: float
    embedding_share: float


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
    fusion: Fusion  # of `accurate`
    field_fusion: FieldFusion | None  # format 1 has none

    @property
    def format(self) -> int:
        return 2 if self.field_fusion else 1

    @classmethod
    @cache
    def default(cls) -> "Model":
        """The model in the package, learned from generated shapes."""
        return cls.load(DEFAULT_PATH)

    @classmethod
    def load(cls, path: PathLike) -> Self:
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
        outline = self.embedding.outline
        recipe = {
            "format": self.format,
            "deviations": dict(zip(map(str, self.scales), self.deviations, strict=True)),
            "embedding": {"views": outline.views, "scales": list(map(str, outline.scales))},
            "fusion": dict(zip(_FUSION_KEYS, self.fusion, strict=True)),
        } | ({"field": self.field_fusion._asdict()} if self.field_fusion else {})
        text = torch.frombuffer(bytearray(json.dumps(recipe).encode()), dtype=torch.uint8)
        tensors = {"recipe": text, **self.embedding.tensors()}
        return safetensors.torch.save({name: x.contiguous() for name, x in tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            tensors = safetensors.torch.load(data)
            recipe = json.loads(tensors["recipe"].numpy().tobytes())
            if load := _LOADERS.get(recipe["format"]):
                scales, deviations = zip(*recipe["deviations"].items(), strict=True)
                embedding, field_fusion = load(recipe, tensors)
                chosen = tuple(map(Scale.parse, scales))
                return cls(chosen, deviations, embedding, _fusion(recipe["fusion"]), field_fusion)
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

    def learned(prefix: str) -> Projection:
        matrix, centre = tensors[f"{prefix}projection"], tensors[f"{prefix}centre"]
        if len(matrix) != len(centre):
            raise ValueError("a projection does not fit its centre")
        return Projection(matrix, centre)

    outline = OutlineEmbedding(views, scales, learned(""))
    if outline.projection.matrix.shape[1:] != (len(views) * first_bins(scales)[-1],):
        raise ValueError("the projection does not fit the recipe")
    if "blend_projection" not in tensors:
        return Embedding(outline, Model.default().embedding.filters, None)
    return Embedding(outline, learned("filters_"), Blend(learned("field_"), learned("blend_")))


def _format_1(recipe: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[Embedding, None]:
    views, scales = recipe["embedding"]["views"], recipe["embedding"]["scales"]
    return embedding_of(tuple(views), tuple(map(Scale.parse, scales)), tensors), None


def _format_2(recipe: dict[str, Any], tensors: dict[str, Tensor]) -> tuple[Embedding, FieldFusion]:
    if "blend_projection" not in tensors:
        raise KeyError("blend_projection")
    return _format_1(recipe, tensors)[0], FieldFusion(**recipe["field"])


def _fusion(stored: dict[str, Any]) -> Fusion:
    views, share, least_detail, places, spans, band = (stored[key] for key in _FUSION_KEYS)
    aligned = tuple(View(*view) for view in views)
    return Fusion(aligned, share, least_detail, places, tuple(spans), Band(*band))


_LOADERS: dict[int, Callable[..., tuple[Embedding, FieldFusion | None]]] = {
    1: _format_1,
    2: _format_2,
}
