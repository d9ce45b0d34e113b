"""One way in for every source: `discover` lists entries, `stream` and `load` trace them."""

from gpushape.io import labels as labels
from gpushape.io.batches import Batch as Batch
from gpushape.io.batches import Receipt as Receipt
from gpushape.io.batches import collate as collate
from gpushape.io.cutting import pieces as pieces
from gpushape.io.discovery import Sources as Sources
from gpushape.io.discovery import discover as discover
from gpushape.io.entries import Entry as Entry
from gpushape.io.examination import Examined as Examined
from gpushape.io.examination import examine as examine
from gpushape.io.items import Item as Item
from gpushape.io.items import Skipped as Skipped
from gpushape.io.loader import ShapeDataset as ShapeDataset
from gpushape.io.reading import read as read
from gpushape.io.selection import load as load
from gpushape.io.streaming import stream as stream
from gpushape.options import ReadOptions as ReadOptions
