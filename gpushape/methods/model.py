"""A model: every learned or tuned setting that the methods use, in one small file."""

import json
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from gpushape.descriptors.angular import Scale, first_bins
from gpushape.descriptors.embedding import Embedding
from gpushape.errors import InputError
from gpushape.geometry import Shapes
from gpushape.matching.alignment import Band
from gpushape.outputs import PathLike, atomic_write, check_output

FORMAT = 1
MAX_BYTES = 1 << 26
DEFAULT_PATH = Path(__file__).with_name("default.safetensors")
_FUSION_KEYS = ("views", "embedding_share", "least_detail", "places", "steps", "band")


class View(NamedTuple):
    name: str
    gain: float  # of its features: the higher, the sooner two points count as unrelated
    penalty: float  # multiplies its cost before the cheapest view is chosen
    share: float = 0  # of its cost that is added whichever view wins


class Fusion(NamedTuple):
    """distance = (min(penalty · cost) + Σ share · cost + embedding_share · fast) / detail

    Intricate shapes of one kind lie farther apart than plain ones. `detail` makes up for that: it
    is `least_detail` plus the pair's mean spread of features along the first view.
    """

    views: tuple[View, ...]
    embedding_share: float
    least_detail: float
    places: int
    spans: tuple[int, ...]
    band: Band


@dataclass(frozen=True, eq=False)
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
        embedding = self.embedding
        recipe = {
            "format": FORMAT,
            "deviations": dict(zip(map(str, self.scales), self.deviations, strict=True)),
            "embedding": {"views": embedding.views, "scales": list(map(str, embedding.scales))},
            "fusion": dict(zip(_FUSION_KEYS, self.fusion, strict=True)),
        }
        text = torch.frombuffer(bytearray(json.dumps(recipe).encode()), dtype=torch.uint8)
        tensors = {"recipe": text, "projection": embedding.projection, "centre": embedding.centre}
        return safetensors.torch.save({name: x.contiguous() for name, x in tensors.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            tensors = safetensors.torch.load(data)
            recipe = json.loads(tensors["recipe"].numpy().tobytes())
            if recipe["format"] == FORMAT:
                return cls._from_recipe(recipe, tensors["projection"], tensors["centre"])
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError("not a gpushape model, or a damaged one") from error
        raise InputError(f"the model has format {recipe['format']}, which needs a newer gpushape")

    @classmethod
    def _from_recipe(cls, recipe: dict, projection: Tensor, centre: Tensor) -> Self:
        views = tuple(recipe["embedding"]["views"])
        fusion = Fusion(*(recipe["fusion"][key] for key in _FUSION_KEYS))
        scales = tuple(map(Scale.parse, recipe["embedding"]["scales"]))
        if projection.shape != (len(centre), len(views) * first_bins(scales)[-1]):
            raise ValueError("the projection does not fit the recipe")
        return cls(
            tuple(map(Scale.parse, recipe["deviations"])),
            tuple(recipe["deviations"].values()),
            Embedding(views, scales, projection, centre),
            fusion._replace(
                views=tuple(View(*view) for view in fusion.views),
                spans=tuple(fusion.spans),
                band=Band(*fusion.band),
            ),
        )

    def encode(self, shapes: Shapes) -> Shapes:
        return replace(shapes, codes=self.embedding.codes(shapes))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self.to_bytes())


ModelLike = Model | PathLike | None


def as_model(model: ModelLike) -> Model:
    if model is None:
        return Model.default()
    return model if isinstance(model, Model) else Model.load(model)
