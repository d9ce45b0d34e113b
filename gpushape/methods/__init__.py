"""Provisional."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from gpushape.descriptors.angular import GRID, histograms, mirror_bins
from gpushape.descriptors.contexts import Bins, shape_contexts
from gpushape.errors import InputError
from gpushape.geometry.lattice import lattice_points, subsample
from gpushape.matching.alignment import Band, best_gains
from gpushape.matching.nearest import code_distances, paired_code_distances
from gpushape.methods.angular import Angular
from gpushape.methods.method import Descriptors, Method
from gpushape.methods.rerank import rerank

METHODS = ("accurate", "fast", "apbap", "sc", "idsc", "pmms")


class Model:
    def __init__(self, projection):
        self.projection = projection

    @classmethod
    def default(cls):
        return cls(torch.randn(1072, 128, generator=torch.Generator().manual_seed(0)))

    @classmethod
    def load(cls, path):
        return cls.from_bytes(Path(path).read_bytes())

    @classmethod
    def from_bytes(cls, data):
        return cls(load(data)["projection"])

    def to_bytes(self):
        return save({"projection": self.projection})

    def save(self, path):
        Path(path).write_bytes(self.to_bytes())

    def __eq__(self, other):
        return isinstance(other, Model) and self.to_bytes() == other.to_bytes()

    def encode(self, steps):
        h = histograms(lattice_points(steps), GRID).double().sqrt()
        e = (h + h[:, list(mirror_bins(GRID))]) @ self.projection.to(h)
        return (torch.nn.functional.normalize(e) * 320).round().clamp(-127, 127).to(torch.int8)


@dataclass
class Embedded(Method):
    model: Model

    def describe(self, steps):
        return Descriptors(self.model.encode(steps))

    def rescore(self, a, b, candidates):
        return paired_code_distances(a.parts[0], b.parts[0], candidates)

    def distances(self, a, b):
        return code_distances(a.parts[0], b.parts[0])


@dataclass
class Aligned(Method):
    mirror: bool

    def describe(self, steps):
        h = shape_contexts(subsample(lattice_points(steps), 64), Bins(), False)
        return Descriptors((h / 126).sqrt().mul(116).round().to(torch.int8))

    def rescore(self, a, b, candidates):
        f = a.parts[0]
        sides = [f, f.view(-1, 64, 8, 12).flip(1, 3).flatten(2)][: 1 + self.mirror]
        return 1 - best_gains(torch.stack(sides, 1), b.parts[0], candidates, Band(8, 6)) / (
            255 * 64
        )


def get_method(name, model=None, mirror=True):
    model = model if isinstance(model, Model) else Model.load(model) if model else Model.default()
    if name not in METHODS:
        raise InputError(f"unknown method {name!r}")
    return (
        Embedded(model)
        if name == "fast"
        else Angular(GRID, (20.0,) * 32, mirror)
        if name == "apbap"
        else Aligned(mirror)
    )


from gpushape.methods.pairwise import pairwise
