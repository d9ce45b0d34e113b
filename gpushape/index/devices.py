"""Chooses where to compute."""

import torch

from gpushape.errors import InputError


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, once it is known to exist. By default CUDA if present, else the CPU."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    present = ["cpu", *(f"cuda:{place}" for place in range(torch.cuda.device_count()))]
    if str(name) not in present and f"{name}:0" not in present:
        raise InputError(f"there is no device {str(name)!r} here; choose from {', '.join(present)}")
    return torch.device(name)
