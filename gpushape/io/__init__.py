"""One way in for every source: `discover` lists entries, `stream` and `load` trace them."""

from gpushape.io.batches import Batch, Receipt, collate
from gpushape.io.discovery import Sources, discover
from gpushape.io.examination import Examined, examine
from gpushape.io.items import Entry, Item, Skipped
from gpushape.io.loader import ShapeDataset
from gpushape.io.options import ReadOptions
from gpushape.io.reading import pieces, read
from gpushape.io.streaming import load, stream

__all__ = [
    "Batch",
    "Entry",
    "Examined",
    "Item",
    "ReadOptions",
    "Receipt",
    "ShapeDataset",
    "Skipped",
    "Sources",
    "collate",
    "discover",
    "examine",
    "load",
    "pieces",
    "read",
    "stream",
]
