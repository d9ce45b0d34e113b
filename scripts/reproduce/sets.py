"""The public data sets, each traced once, and how their scores are printed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from gpushape import Contours
from gpushape.evaluation import metrics, protocols
from gpushape.io.datasets import ETH80, MPEG7, ShapeFolder, SwedishLeaf


@dataclass
class Set:
    dataset: ShapeFolder
    contours: Contours
    classes: Tensor
    recognition: Callable[[Tensor], float]  # by the set's own protocol

    def bulls_eye(self, distances: Tensor) -> float:
        return float(metrics.bulls_eye(distances, self.classes).mean())


@dataclass
class Sets:
    root: Path
    device: torch.device
    figures: Path

    @cached_property
    def mpeg7(self) -> Set:
        data = MPEG7(self.root / "mpeg7")
        return self._set(data, lambda d: protocols.leave_one_object_out(d, data.targets, data.ids))

    @cached_property
    def leaves(self) -> Set:
        data = SwedishLeaf(self.root / "swedish_leaf")
        return self._set(data, lambda d: protocols.first_as_prototypes(d, data.targets))

    @cached_property
    def eth80(self) -> Set:
        data = ETH80(self.root / "eth80")
        return self._set(
            data, lambda d: protocols.leave_one_object_out(d, data.targets, data.objects)
        )

    def _set(self, data: ShapeFolder, recognition: Callable[[Tensor], float]) -> Set:
        classes = torch.tensor(data.targets, device=self.device)
        return Set(data, data.contours().to(self.device), classes, recognition)


def table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
