"""One way in for every source: `discover` lists entries, `stream` and `load` trace them."""

from gpushape.io.batches import Batch
from gpushape.io.discovery import Sources, discover
from gpushape.io.items import Entry, Item, Skipped
from gpushape.io.options import ReadOptions
from gpushape.io.reading import read
from gpushape.io.streaming import load, stream

__all__ = [
    "Batch",
    "Entry",
    "Item",
    "ReadOptions",
    "Skipped",
    "Sources",
    "discover",
    "load",
    "read",
    "stream",
]
