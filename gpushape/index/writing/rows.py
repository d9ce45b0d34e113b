"""Shapes on their way into an index: encoded, and paired with ids and metadata."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch

from gpushape.geometry import Contours, Shapes
from gpushape.index.storage.records import MEASURES, Id
from gpushape.methods import Model


class Rows(NamedTuple):
    ids: Sequence[Id]
    metadata: list[str | None]  # JSON objects
    measures: np.ndarray  # float64 [n, len(MEASURES)]
    shapes: Shapes

    @classmethod
    def of(cls, contours: Contours, ids: Sequence[Id], metadata: list[str | None]) -> Self:
        """Their shapes are still on the contours' device, and have no codes."""
        return cls(ids, metadata, measures_of(contours), Shapes.of(contours))

    def encoded(self, model: Model, device: torch.device | None = None) -> Self:
        """Works on `device`, or where the shapes are; only the bytes to be stored leave it."""
        shapes = self.shapes if device is None else self.shapes.to(device)
        return self._replace(shapes=model.embedding.encode(shapes).to("cpu"))

    @classmethod
    def cat(cls, pieces: Sequence[Self]) -> Self:
        ids, metadata, measures, shapes = zip(*pieces, strict=True)
        return cls(
            [*chain(*ids)], [*chain(*metadata)], np.concatenate(measures), Shapes.cat(shapes)
        )


def measures_of(contours: Contours) -> np.ndarray:
    measures = torch.stack([getattr(contours, name).double() for name in MEASURES], dim=1)
    perimeter = measures[:, MEASURES.index("perimeter")]
    perimeter.copy_(perimeter.float())  # the later digits vary with the order of summing
    return measures.cpu().numpy()
