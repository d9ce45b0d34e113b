"""An inverted file: codes are sorted into cells, and a query scans only the cells nearest to it."""

import math
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gpushape.compute.products import squared_distances, squared_norms
from gpushape.compute.tiling import tile_results
from gpushape.descriptors.projection import to_int8
from gpushape.matching.nearest import NO_MATCH, Nearest, merge_nearest, unpacked

CELL_ROWS = 1024  # smaller cells fit the codes better, but each visit has its price
_TRAINING_ROWS, _ROUNDS = 96, 8  # of k-means: codes for each cell, and passes over them
_PLANNED = 1 << 27  # pairs of a query and a cell, at once


@dataclass(frozen=True)
class Cells:
    centres: Tensor  # int8 [C,D]
    homes: Tensor  # int64 [N]: each code's cell
    codes: Tensor  # int8 [N,D]

    @classmethod
    def of(cls, codes: Tensor) -> Self:
        count = min(len(codes) // CELL_ROWS + 1, 2 * math.isqrt(len(codes)))
        centres = k_means(codes[sample(len(codes), _TRAINING_ROWS * count)], count)
        return cls(centres, nearest_rows(codes, centres, 1)[1][:, 0], codes)

    def slack_for(self, queries: Tensor, nearest: Tensor, recall: float, scanned: int) -> int:
        """The least at which queries find this share of their `nearest` rows [M,K].

        It is raised until they scan so many codes each, on average.
        """
        excess = self._excess(queries).T
        needed = excess.gather(1, self.homes[nearest]).flatten()
        visits = len(queries) * scanned * len(self.centres) // len(self.codes)
        enough = needed.kthvalue(math.ceil(recall * len(needed))).values
        return int(max(enough, excess.flatten().kthvalue(max(visits, 1)).values))

    def nearest(self, queries: Tensor, k: int, slack: int) -> tuple[Tensor, Tensor]:
        """Distances and rows [M,k], from the cells within `slack` of being a query's nearest.

        So a query deep inside a cell visits few others, and one between many visits them all.
        """
        members = self.homes.argsort(stable=True).split(
            self.homes.bincount(minlength=len(self.centres)).tolist()
        )
        best = torch.full((len(queries), k), NO_MATCH, device=queries.device)
        step = _PLANNED // len(self.centres)
        for asking, found in zip(queries.split(step), best.split(step), strict=True):
            # A query's own cell comes first, since its close matches rule out most later ones.
            for visits in self._plan(asking, slack):
                for rows, visitors in zip(members, visits, strict=True):
                    if len(rows) and len(who := visitors.nonzero()[:, 0]):
                        own, held = asking.index_select(0, who), found.index_select(0, who)
                        theirs = self.codes.index_select(0, rows)
                        found.index_copy_(0, who, merge_nearest(own, theirs, rows, held, k))
        distances, rows = unpacked(best)
        if (short := best[:, -1] == NO_MATCH).any():  # its cells held fewer than k
            distances[short], rows[short] = nearest_rows(queries[short], self.codes, k)
        return distances, rows

    def _plan(self, queries: Tensor, slack: int) -> Tensor:
        """bool [2,C,M]: the cell that is nearest to each query, and the others that it visits."""
        visits = queries.new_empty(2, len(self.centres), len(queries), dtype=torch.bool)

        def fill(tile: slice) -> None:
            excess = self._excess(queries[tile])
            visits[0, :, tile] = own = excess == 0
            visits[1, :, tile] = (excess <= slack) ^ own

        tile_results(fill, len(queries), 64 * len(self.centres), queries.device)
        return visits

    def _excess(self, queries: Tensor) -> Tensor:
        """int32 [C,M]: each centre's squared distance from a query, less the nearest's."""
        squared = squared_distances(self.centres, queries)
        return squared.sub_(squared.amin(0))


def nearest_rows(queries: Tensor, codes: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The exact answer: distances and rows [M,k]."""
    rows = torch.arange(len(codes), device=codes.device)

    def scan(tile: slice) -> tuple[Tensor, Tensor]:
        nearest = Nearest(queries[tile], k)
        nearest.scan(codes, rows)
        return nearest.result()

    query_bytes = 64 * k + (1 << 10 if queries.is_cpu else 1 << 17)  # a GPU holds its products
    tiles = tile_results(scan, len(queries), query_bytes, queries.device)
    distances, found = map(torch.cat, zip(*tiles, strict=True))
    return distances, found


def k_means(codes: Tensor, count: int) -> Tensor:
    """Centres int8 [count,D], starting from the first codes. They are as long as a usual code.

    A plain mean is shorter, and the shortest would draw in codes from all sides.
    """
    centres, length = codes[:count], float(squared_norms(codes).median()) ** 0.5
    for _ in range(_ROUNDS):
        homes = nearest_rows(codes, centres, 1)[1][:, 0]
        sums = torch.zeros(centres.shape, dtype=torch.int32, device=codes.device)
        centres = to_int8(F.normalize(sums.index_add_(0, homes, codes.int()).double()), length)
    return centres


def sample(total: int, count: int, seed: int = 0) -> Tensor:
    """Up to `count` distinct rows in random order, on the CPU and the same for every device."""
    return torch.randperm(total, generator=torch.Generator().manual_seed(seed), device="cpu")[
        :count
    ]
