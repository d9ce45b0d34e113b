"""Runs of unequal length, laid end to end."""

import torch
from torch import Tensor


def spread(counts: Tensor) -> tuple[Tensor, Tensor]:
    """Counts [2,0,1] -> each element's run [0,0,2], and its place in that run [0,1,0]."""
    run = torch.repeat_interleave(counts)
    return run, torch.arange(len(run), device=counts.device) - (counts.cumsum(0) - counts)[run]
