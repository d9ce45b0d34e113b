"""LCDP for new queries, without the collection's N×N matrix."""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.matching.diffusion import lcdp
from gpushape.methods.method import D, Method


def rerank(method: Method[D], described: D, graphs: Tensor) -> Tensor:
    """Diffuses over each row of `graphs` [M,1+K], a query and its candidates: float32 [M,K].

    Every query has a graph to itself, so its result does not depend on the others.
    """
    count, width = graphs.shape
    distinct, places = graphs.unique(return_inverse=True)

    def among(rows: Tensor) -> Tensor:
        return method.distances(chosen := described[rows], chosen)

    shared = among(distinct) if len(distinct) ** 2 < count * width**2 else None  # they overlap

    def diffuse(tile: slice) -> Tensor:
        if shared is None:
            return lcdp(torch.stack(list(map(among, graphs[tile]))))[:, 0, 1:]
        return lcdp(shared[places[tile, :, None], places[tile, None]])[:, 0, 1:]

    return map_tiles(diffuse, count, 32 * width**2, graphs.device)
