"""LCDP for new queries, without the collection's N×N matrix."""

import torch
from torch import Tensor

from gpushape.compute.tiling import map_tiles
from gpushape.matching.diffusion import lcdp
from gpushape.methods.method import Method


def rerank(
    method: Method, query_steps: Tensor, gallery_steps: Tensor, candidates: Tensor
) -> Tensor:
    """Diffuse over each query and its own candidates [M,K] in the gallery: float32 [M,K].

    Every query has a graph to itself, so its result does not depend on the others.
    """
    width = candidates.shape[1]

    def diffuse(tile: slice) -> Tensor:
        used, local = candidates[tile].unique(return_inverse=True)
        gallery = method.describe(gallery_steps[used])
        if len(used) ** 2 < len(local) * width**2:  # the queries share most of their candidates
            among = method.distances(gallery, gallery)[local[:, :, None], local[:, None]]
        else:
            among = torch.stack([method.distances(own := gallery[rows], own) for rows in local])
        graphs = torch.nn.functional.pad(among, (1, 0, 1, 0))
        to_query = method.rescore(method.describe(query_steps[tile]), gallery, local)
        graphs[:, 0, 1:] = graphs[:, 1:, 0] = to_query
        return lcdp(graphs)[:, 0, 1:]

    if not candidates.numel():
        return candidates.float()
    # A tile is as many queries as keep the shapes to describe at a few thousand.
    shared = len(gallery_steps) <= 4096
    return map_tiles(
        diffuse, len(candidates), width * (width // 8 + 1 if shared else 1 << 13), candidates.device
    )
