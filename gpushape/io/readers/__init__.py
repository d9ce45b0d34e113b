"""One module a format, and one row for each in `READERS`."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gpushape.io.entries import Entry, Opened
from gpushape.io.items import Item, Skipped
from gpushape.io.pictures.decoding import SUFFIXES
from gpushape.io.readers import arrays, coco, geojson, pictures, tps, xy, yolo
from gpushape.options import ReadOptions


class Reader(NamedTuple):
    format: str
    suffixes: tuple[str, ...]
    read: Callable[[Opened, ReadOptions], Iterator[Item | Skipped]]
    recognises: Callable[[Opened], bool] = lambda entry: True  # among files of its suffixes
    split: Callable[[Entry], Iterable[Entry]] = lambda entry: [entry]  # into pieces for workers


# A file goes to the first reader that has its suffix and recognises it.
READERS = (
    Reader("a YOLO photo", SUFFIXES, yolo.pass_over, yolo.is_annotated),
    Reader("a picture", (*SUFFIXES, ""), pictures.read),
    Reader("a NumPy stack", ("npy",), arrays.read, split=arrays.cut_stack),
    Reader("NumPy arrays", ("npz",), arrays.read),
    Reader("GeoJSON", ("json", "geojson"), geojson.read, geojson.recognises),
    Reader("COCO annotations", ("json", "geojson"), coco.read, coco.recognises),
    Reader("YOLO labels", ("txt",), yolo.read, yolo.holds_labels),
    Reader("x-y text", ("csv", "tsv", "xy", "dat", "txt"), xy.read),
    Reader("TPS", ("tps",), tps.read),
)
BY_SUFFIX = {s: [r for r in READERS if s in r.suffixes] for row in READERS for s in row.suffixes}
