"""Small stand-ins for labelled and for large collections."""

import torch

import gpushape
from gpushape.geometry.generate import vary
from gpushape.matching import cells, neighbours


def as_if_large(monkeypatch, recall=neighbours.RECALL):
    """Sends a few hundred codes through the inverted file."""
    monkeypatch.setattr(neighbours, "_LEAST_SCANNED", {"cpu": 8, "cuda": 8})
    monkeypatch.setattr(neighbours, "_FEWEST_QUERIES", 50)
    monkeypatch.setattr(neighbours, "RECALL", recall)
    monkeypatch.setattr(cells, "CELL_ROWS", 16)


def kinds(count, each, strength=0.5, seed=0):
    """Variations of `count` outlines, kind after kind, and their kinds."""
    labels = torch.arange(count).repeat_interleave(each)
    generator = torch.Generator().manual_seed(seed)
    return vary(gpushape.generate(count, 5)[labels], generator, strength), labels.tolist()
