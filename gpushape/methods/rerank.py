"""LCDP for new queries, without the collection's N×N matrix."""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.matching.diffusion import lcdp
from gpushape.methods.method import Method

_MOST_SHARED = 8192  # shapes whose matrix is held for all the queries


def rerank(
    method: Method, query_steps: Tensor, gallery_steps: Tensor, candidates: Tensor
) -> Tensor:
    """Diffuse over each query and its own candidates [M,K] in the gallery: float32 [M,K].

    Every query has a graph to itself, so its result does not depend on the others.
    """
    (count, width), device = candidates.shape, candidates.device
    if not candidates.numel():
        return candidates.float()

    def among(steps: Tensor) -> Tensor:
        return method.distances(described := method.describe(steps), described)

    shapes = count + len(gallery_steps)
    overlap = shapes <= _MOST_SHARED and shapes**2 < count * width**2
    shared = among(torch.cat([query_steps, gallery_steps])) if overlap else None
    nodes = torch.cat([torch.arange(count, device=device)[:, None], candidates + count], 1)

    def diffuse(tile: slice) -> Tensor:
        if shared is None:
            own = torch.cat([query_steps[tile, None], gallery_steps[candidates[tile]]], 1)
            graphs = torch.stack(list(map(among, own)))
        else:
            graphs = shared[nodes[tile, :, None], nodes[tile, None]]
        return lcdp(graphs)[:, 0, 1:]

    return map_tiles(diffuse, count, 32 * width**2, device)
