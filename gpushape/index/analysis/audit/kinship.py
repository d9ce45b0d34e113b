"""How each shape stands to its own class, and to the class that its neighbours have."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.index.analysis.graph import Graph
from gpushape.matching.neighbours import neighbours_between

KIN = 3  # distances are means over this many, so that one wrong label hides no other


@dataclass(frozen=True)
class Kinship:
    classes: Tensor  # int64 [N], from 0
    kin: Tensor  # int64 [N,KIN]: the nearest of its class; a small class repeats its last
    distances: Tensor  # [N,KIN]: to those; inf for a shape that is alone in its class

    @classmethod
    def of(cls, graph: Graph, classes: Tensor, codes: Tensor) -> Self:
        """Only shapes with few kin among their neighbours need a search of their class."""
        distances, kin = nearest_of(classes, classes[graph.neighbours], graph)
        lacking = distances[:, -1].isinf()
        sizes = classes.bincount()
        due = classes[lacking & (sizes[classes] > 1)].unique().tolist()
        members = classes.argsort(stable=True).split(sizes.tolist()) if due else ()
        for rows in (members[number] for number in due):
            asking = rows[lacking[rows]]
            found, apart, _ = neighbours_between(codes[asking], codes[rows], KIN + 1)
            others = (rows[found] == asking[:, None]).byte().argsort(stable=True)
            others = others[:, torch.arange(KIN, device=rows.device).clamp(max=len(rows) - 2)]
            kin[asking], distances[asking] = rows[found.gather(1, others)], apart.gather(1, others)
        return cls(classes, kin, distances)


def nearest_of(wanted: Tensor, classes: Tensor, graph: Graph) -> tuple[Tensor, Tensor]:
    """Of each shape's neighbours, whose `classes` are [N,K], the nearest in its `wanted` class.

    Returns their distances and rows, [N,KIN] each. Where there are too few, distances are inf, and
    rows repeat the nearest.
    """
    distances = graph.distances.where(classes == wanted[:, None], torch.inf)
    distances, order = F.pad(distances, (0, KIN), value=torch.inf).topk(KIN, largest=False)
    order = order.where(distances.isfinite(), order[:, :1]).clamp(max=classes.shape[1] - 1)
    return distances, graph.neighbours.gather(1, order)
