"""Labelled silhouettes in torchvision's style: `dataset[i]` is a mask and its class number.

Nothing is downloaded. `root` is a folder or a zip archive that holds the set's pictures.
"""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torchvision.datasets import VisionDataset
from torchvision.tv_tensors import Mask

from gpushape.errors import InputError
from gpushape.geometry import Contours
from gpushape.io.batches import Batch
from gpushape.io.discovery import discover
from gpushape.io.entries import Entry
from gpushape.io.items import Skipped
from gpushape.io.labels import find_labels
from gpushape.io.names import suffix_of
from gpushape.io.pictures.decoding import SUFFIXES
from gpushape.io.reading import read
from gpushape.io.streaming import stream
from gpushape.options import Foreground, ReadOptions


class ShapeFolder(VisionDataset):
    """Pictures of one shape each, in a folder for each class or with names such as `oak-12.png`.

    Attributes:
        ids: Each picture's path under `root`, in natural order (2 before 10).
        classes: The class names, sorted likewise.
        targets: Each picture's place in `classes`.

    >>> ShapeFolder("silhouettes").classes
    ['bell', 'camel']
    """

    def __init__(
        self,
        root: str | Path,
        transform: Callable[..., Any] | None = None,
        target_transform: Callable[..., Any] | None = None,
        foreground: Foreground = "auto",
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.options = ReadOptions(foreground, "whole")  # as `trace` takes each mask
        found = (entry for entry in discover(root, self.options) if isinstance(entry, Entry))
        pictures = self._select([entry for entry in found if suffix_of(entry.name) in SUFFIXES])
        if not pictures:
            raise InputError(f"{root} holds no pictures")
        self.entries = sorted(pictures, key=lambda entry: _natural(entry.name))
        self.ids = [entry.name for entry in self.entries]
        labels = self._labels()
        self.classes = sorted(set(labels), key=_natural)
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        self.targets = [self.class_to_idx[label] for label in labels]

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        found = next(read(self.entries[index], self.options))
        if isinstance(found, Skipped):
            raise InputError(f"{found.id}: {found.reason}")
        sample = Mask(torch.from_numpy(found.shape).to(torch.uint8)), self.targets[index]
        return self.transforms(*sample) if self.transforms else sample

    def contours(self, workers: int | None = None) -> Contours:
        """Every picture's outline, traced in parallel and without `transform`."""
        batch = Batch.cat(list(stream(self.entries, self.options, workers)))
        if batch.skipped:
            raise InputError(f"{batch.skipped[0].id}: {batch.skipped[0].reason}")
        if batch.ids != self.ids:
            raise InputError(f"{min(set(self.ids) - set(batch.ids))} holds more than one picture")
        return batch.contours

    def _select(self, pictures: list[Entry]) -> list[Entry]:
        return pictures

    def _labels(self) -> list[str]:
        try:
            return find_labels(self.ids)
        except InputError:  # no class has two members, or there is one class only
            return find_labels(self.ids, "folders" if "/" in self.ids[0] else "names")


class MPEG7(ShapeFolder):
    """MPEG-7 CE-Shape-1 Part B: 70 classes of 20, named like `camel-7.gif`."""

    def _select(self, pictures: list[Entry]) -> list[Entry]:
        return [entry for entry in pictures if re.search(r"-\d+\.\w+$", entry.name)]

    def _labels(self) -> list[str]:
        return find_labels(self.ids, "names")


class SwedishLeaf(ShapeFolder):
    """Swedish Leaf: a folder of 75 scans or masks for each of 15 species."""

    @property
    def prototypes(self) -> list[bool]:
        """Whether each leaf is among the first 25 of its species."""
        seen: Counter[int] = Counter()
        flags = []
        for target in self.targets:
            flags.append(seen[target] < 25)
            seen[target] += 1
        return flags


class ETH80(ShapeFolder):
    """ETH-80's masks: 8 categories of 10 objects in 41 views, named like `cup2-090-045-map.png`."""

    @property
    def objects(self) -> list[str]:
        """The object that each view shows, such as `cup2`."""
        return [id.rpartition("/")[2].partition("-")[0] for id in self.ids]

    def _select(self, pictures: list[Entry]) -> list[Entry]:
        return [entry for entry in pictures if "-map." in entry.name] or pictures

    def _labels(self) -> list[str]:
        return [name.rstrip("0123456789") for name in self.objects]


class TARI1000(ShapeFolder):
    """TARI-1000: 50 classes of 20 jointed figures."""


class NaturalSilhouettes(ShapeFolder):
    """Natural Silhouettes: 490 shapes in 12 classes."""


def _natural(name: str) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]
